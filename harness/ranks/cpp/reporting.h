// From states to the protocol's reports.
#pragma once

#include "ranks/cpp/holdings.h"

namespace harness {

// One report, and the means to fetch its blocks.
class Reporter {
 public:
  // Reads raw memory, and waits for nothing.
  Json describe(const Held& held);

  // Sends the states that `describe` returned, by name.
  void send(Channel& channel, Json states) const;

  std::string block(size_t blob, int64_t number) const;

 private:
  Node describe_node(const shardproof::State& state, Json& tensors);
  Json describe_local(const at::Tensor& tensor);
  size_t add_blob(const at::Tensor& tensor);

  std::vector<at::Tensor> blobs_;
  std::string payload_;
};

}  // namespace harness
