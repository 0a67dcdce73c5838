// Makes new, contiguous and uninitialised tensors.
#pragma once

#include <ATen/core/Tensor.h>

#include "base/huge_page_arena.h"
#include "plan/tensor_specs.h"

namespace shardproof::detail {

// Those on the host lie side by side on huge pages, if they fill one. Each has its own storage.
class NewTensors {
 public:
  static size_t room_for(const TensorSpec& spec);

  // `room` is the sum of that for the tensors to come.
  explicit NewTensors(size_t room) : pages_(room) {}

  at::Tensor make(const Shape& size, Dtype dtype, DeviceId device);

 private:
  HugePages pages_;
};

at::Tensor new_tensor(const Shape& size, Dtype dtype, DeviceId device);

}  // namespace shardproof::detail
