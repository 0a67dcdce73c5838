// Describes the rank's states to its warden, for the protocol's `report` and `fetch` requests.
#pragma once

#include "ranks/cpp/state_store.h"

namespace harness {

// Builds one report: call `describe` for each state, and then `send`. The bytes of each local
// tensor form a blob, and a large blob is sent only as a checksum of each block. The Reporter keeps
// the tensors alive, so that the warden can then fetch a block that differs.
class Reporter {
 public:
  // Returns the description of one state, and adds its blobs to the report. It reads raw memory,
  // and does not wait for a pending collective.
  Json describe(const StoredState& stored);

  // Sends the report. `states` maps each state's name to what `describe` returned for it.
  void send(Channel& channel, Json states) const;

  // Returns the current bytes of block `number` of a blob.
  std::string block(size_t blob, int64_t number) const;

 private:
  Node describe_node(const shardproof::State& state, Json& tensors);
  Json describe_local(const at::Tensor& tensor);
  size_t add_blob(const at::Tensor& tensor);

  std::vector<at::Tensor> blobs_;
  std::string payload_;
};

}  // namespace harness
