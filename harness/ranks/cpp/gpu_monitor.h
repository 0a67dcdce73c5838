// Observes what a call of the subject does to the rank's GPUs: how much memory it uses, whether it
// waits for unrelated streams, and whether it creates a context on a GPU that it should not touch.
#pragma once

#include <c10/core/Stream.h>

#include <map>
#include <optional>
#include <set>

#include "protocol/channel.h"
#include "shardproof/accelerator.h"

namespace harness {

class GpuMonitor {
 public:
  // Call this just before the subject is called. `request` is the protocol's `call` message. If it
  // has `busy_stream`, long unrelated work is queued on a side stream; if it has `measure_device`,
  // the peaks of GPU memory are reset.
  void start(const Json& request);

  // Call this just after the subject returns. Adds the requested measurements to `answer`. If the
  // call created a context on a GPU that is not among gpus_in_use(), `answer` is made to report a
  // programming error.
  void finish(Json& answer);

  // Waits for all work on the GPUs in use, so that a call can be timed. While the side stream is
  // busy, it waits only for the current streams.
  void drain() const;

 private:
  bool measuring_ = false;
  std::map<int, shardproof::Accelerator::MemoryUse> memory_before_;
  std::set<int> contexts_before_;
  std::optional<c10::Stream> side_stream_;
  bool is_busy_ = false;  // Whether the latest `start` queued work on `side_stream_`.
};

}  // namespace harness
