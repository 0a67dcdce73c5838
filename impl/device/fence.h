// Lets the host wait for work that is queued on a device. The library queues all its device work on
// the calling thread's current streams, and never waits for a whole device.
#pragma once

#include <memory>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

// A set of events, at most one in each stream. The destructor waits for them too, so a fence that
// is declared after a buffer keeps the buffer alive for as long as the recorded work uses it.
class Fence {
 public:
  Fence();
  Fence(Fence&&) noexcept;
  ~Fence();

  // Makes the fence cover all the work queued so far on the device's current stream. Does nothing
  // if `device` is the host.
  void record(DeviceId device);

  // Blocks until all the recorded work is done.
  void wait();

 private:
  struct StreamEvent;
  std::vector<std::unique_ptr<StreamEvent>> events_;  // One for each stream.
};

}  // namespace shardproof::detail
