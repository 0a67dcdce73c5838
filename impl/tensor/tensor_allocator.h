// Allocates contiguous, uninitialised tensors.
#pragma once

#include <ATen/core/Tensor.h>

#include "base/huge_page_arena.h"
#include "plan/tensor_specs.h"

namespace shardproof::detail {

// Allocates the tensors of one result. Host tensors lie side by side on huge pages, if together
// they fill at least one. Each has a storage of its own, and may outlive the allocator.
class TensorAllocator {
 public:
  // How many bytes of huge pages the tensor's shards need; 0 if it is not on the host.
  static size_t room_for(const TensorSpec& spec);

  // `room` is the sum of `room_for` over the tensors that will be made.
  explicit TensorAllocator(size_t room) : pages_(room) {}

  at::Tensor make(const Shape& size, Dtype dtype, DeviceId device);

 private:
  HugePageArena pages_;
};

// Allocates a single tensor in the same way.
at::Tensor new_tensor(const Shape& size, Dtype dtype, DeviceId device);

}  // namespace shardproof::detail
