// Converts between LibTorch's devices, dtypes and tensors and the plain structs that stand for them
// in the code without LibTorch.
#pragma once

#include <ATen/core/Tensor.h>

#include "layout/view.h"

namespace shardproof::detail {

DeviceId to_id(at::Device device);

// A GPU without an index becomes the thread's current one.
at::Device to_device(DeviceId id);

// Returns null for a type that the library does not know, such as a quantised one.
Dtype to_dtype(at::ScalarType type);

// Throws Error (unsupported) if this LibTorch lacks the dtype.
at::ScalarType to_scalar_type(Dtype dtype);

// The tensor must be strided, and of a known dtype. The view does not keep its memory alive.
View view_of(const at::Tensor& tensor);

// Returns a tensor over the view's memory. The tensor does not own that memory.
at::Tensor borrow(const View& view);

}  // namespace shardproof::detail
