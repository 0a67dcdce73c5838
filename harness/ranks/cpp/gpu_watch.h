// What a call does to the rank's GPUs: their memory, their other streams and their contexts.
#pragma once

#include <c10/core/Stream.h>

#include <map>
#include <optional>
#include <set>

#include "protocol/channel.h"
#include "shardproof/accelerator.h"

namespace harness {

class GpuWatch {
 public:
  // Just before the call that `request` asks for.
  void start(const Json& request);

  // Just after it. Adds what the request asked to have measured to the answer, and makes that a
  // programming error if the call has made a context on a GPU that nothing names.
  void finish(Json& answer);

  // For timing: waits for all work on the GPUs in use or, beside a busy stream, for the caller's.
  void drain() const;

 private:
  bool measuring_ = false;
  std::map<int, shardproof::Accelerator::MemoryUse> memory_before_;
  std::set<int> contexts_before_;
  std::optional<c10::Stream> side_stream_;
  bool is_busy_ = false;
};

}  // namespace harness
