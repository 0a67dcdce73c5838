// Reads and writes a tensor's bytes regardless of its dtype. Nothing here waits for a pending
// collective, so the caller sees the memory as it is now.
#pragma once

#include <string_view>

#include "shardproof/state.h"

namespace harness {

// Returns a uint8 view of the same memory, with an extra last dimension over each element's bytes.
at::Tensor byte_view(const at::Tensor& tensor);

// Returns the tensor's bytes in row-major order on the CPU. The result shares the tensor's memory
// if that is already in this form, and is a copy otherwise.
at::Tensor host_bytes(const at::Tensor& tensor);

// Returns a uint8 view of the whole storage that the tensor is a view of.
at::Tensor whole_storage(const at::Tensor& tensor);

// Returns a view of `buffer`'s storage as `dtype`. `start` and `strides` count elements of `dtype`.
// The bounds are not checked.
at::Tensor view_of(const at::Tensor& buffer, at::ScalarType dtype, int64_t start,
                   at::IntArrayRef shape, at::IntArrayRef strides);

// Returns the memory of a result of host_bytes. The view is valid while `bytes` is alive.
std::string_view text_of(const at::Tensor& bytes);

// Returns the tensors that this rank holds for one leaf: a plain tensor itself, or a sharded
// tensor's local shards. Any other node has none.
std::vector<at::Tensor> local_tensors(const shardproof::State& leaf);

// Appends the local tensors of every leaf of `state` to `tensors`, leaving out undefined ones.
void collect_local_tensors(const shardproof::State& state, std::vector<at::Tensor>& tensors);

// These convert between dtypes and PyTorch's names for them, such as "float32". dtype_named throws
// NotImplemented for a dtype that this LibTorch lacks.
at::ScalarType dtype_named(const std::string& name);
std::string name_of(at::ScalarType dtype);

}  // namespace harness
