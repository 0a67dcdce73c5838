// The library's whole use of a backend: ordered batches of contiguous sends and receives.
// Free of LibTorch; group.cpp implements it over a c10d::Backend.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

#include "tensor/memory.h"

namespace shardproof {

class Transport {
 public:
  // The n-th send from one rank to another meets the n-th receive, and both have the same size.
  struct Transfer {
    int peer;  // A position in `ranks`.
    bool outgoing;
    std::byte* data;  // On `device`.
    int64_t bytes;    // Never 0.
  };

  virtual ~Transport() = default;

  // Starts the transfers together; on a GPU, after what its current stream has queued. Their memory
  // must stay until they are waited for.
  virtual void post(const std::vector<Transfer>& batch) = 0;

  // Blocks the host until the oldest batch that has not been waited for is complete.
  //
  // When this or `post` throws Error (peer_lost, timeout), no transfer is running any more, the
  // peers have been cut off so that they fail too, and every later call throws the same.
  virtual void wait() = 0;

  std::vector<int> ranks;  // Global.
  int position = 0;        // This rank's, in `ranks`.
  detail::DeviceId device;
  detail::Buffer
      staging;  // On a GPU: what exchanges stage in, so that they allocate nothing there.
  std::chrono::milliseconds timeout{};
};

}  // namespace shardproof
