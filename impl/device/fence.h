// Pinned memory, and waiting for the copies that use it. The library queues all its device work on
// the calling thread's current streams, and never waits for a whole device.
#pragma once

#include <memory>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

// Points in streams that the host can wait for. Its destructor waits too, so a fence that is
// declared after a buffer keeps the buffer alive for as long as the marked work uses it.
class Fence {
 public:
  Fence();
  Fence(Fence&&) noexcept;
  ~Fence();

  // Adds all that has been queued on the device's current stream. Does nothing for the host.
  void mark(DeviceId device);

  void wait();

 private:
  struct Point;
  std::vector<std::unique_ptr<Point>> points_;  // One for each stream.
};

}  // namespace shardproof::detail
