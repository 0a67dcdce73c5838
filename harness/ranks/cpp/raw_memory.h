// A tensor's bytes, read and written with no regard for its dtype and no waiting.
#pragma once

#include <string_view>

#include "shardproof/state.h"

namespace harness {

// A uint8 view of the same memory, with a last dimension over the bytes of each element.
at::Tensor byte_view(const at::Tensor& tensor);

// The tensor's bytes in row-major order, on the CPU: its own memory, if that has the form.
at::Tensor host_bytes(const at::Tensor& tensor);

// All of the storage that the tensor is a view of.
at::Tensor whole_storage(const at::Tensor& tensor);

// A view of a buffer's storage. `start` and `strides` are in elements of `dtype`.
at::Tensor view_of(const at::Tensor& buffer, at::ScalarType dtype, int64_t start,
                   at::IntArrayRef shape, at::IntArrayRef strides);

// Of a tensor from host_bytes.
std::string_view text_of(const at::Tensor& bytes);

// A plain tensor itself, a sharded one's shards, and nothing for any other node.
std::vector<at::Tensor> local_tensors(const shardproof::State& leaf);

// The same for every leaf of a tree.
void collect_local_tensors(const shardproof::State& state, std::vector<at::Tensor>& tensors);

// By PyTorch's names. Throws NotImplemented for a dtype that this LibTorch lacks.
at::ScalarType dtype_named(const std::string& name);
std::string name_of(at::ScalarType dtype);

}  // namespace harness
