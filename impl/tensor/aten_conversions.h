// Translates between LibTorch's types and the library's plain ones.
#pragma once

#include <ATen/core/Tensor.h>

#include "layout/view.h"

namespace shardproof::detail {

DeviceId to_id(at::Device device);

// A GPU without an index becomes the thread's current one.
at::Device to_device(DeviceId id);

// Null for a type that the library does not know, such as a quantised one.
Dtype to_dtype(at::ScalarType type);

// Throws Error (unsupported) if this LibTorch lacks the dtype.
at::ScalarType to_scalar_type(Dtype dtype);

// The tensor must be strided, and of a known dtype. It keeps owning the memory.
View view_of(const at::Tensor& tensor);

// A tensor over the view's memory, which it does not own.
at::Tensor borrow(const View& view);

}  // namespace shardproof::detail
