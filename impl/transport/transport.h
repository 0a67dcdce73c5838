// All that the library asks of a backend: ordered batches of contiguous sends and receives. This
// header is free of LibTorch; group.cpp implements it over a c10d::Backend.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "tensor/memory.h"

namespace shardproof {

namespace detail {
struct ReusablePlan;
}

class Transport {
 public:
  // A send or a receive. There are no tags: the n-th send from one rank to another meets the n-th
  // receive, and both must have the same size.
  struct Transfer {
    int peer;  // A position in `ranks`.
    bool outgoing;
    std::byte* data;  // On `device`.
    int64_t bytes;    // Never 0.
  };

  virtual ~Transport() = default;

  // Starts a batch of transfers together. On a GPU they follow the work that is queued on the
  // current stream. Their memory must stay valid until they have been waited for.
  virtual void post(const std::vector<Transfer>& batch) = 0;

  // Blocks the host until the oldest batch that has not been waited for is complete.
  //
  // When this or `post` throws Error (peer_lost, timeout), no transfer is running any more, the
  // peers have been cut off so that they fail too, and every later call throws the same.
  virtual void wait() = 0;

  std::vector<int> ranks;   // The global rank at each position in the group.
  int position = 0;         // This rank's position in `ranks`.
  detail::DeviceId device;  // Where the backend needs its buffers to be.
  // A group on a GPU allocates its staging memory once, so that exchanges allocate nothing there.
  detail::Buffer staging;
  std::chrono::milliseconds timeout{};
  // The plan of the last save on this group, or null (checkpoint/save_rounds.h).
  std::shared_ptr<detail::ReusablePlan> last_save_plan;
};

}  // namespace shardproof
