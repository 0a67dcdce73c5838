#include "ranks/cpp/raw_memory.h"

#include <map>

#include "shardproof/subject.h"

namespace harness {
namespace {

// Returns the dtypes by their PyTorch names. The table is built from LibTorch's own names, so the
// code never mentions a type that some releases lack.
const std::map<std::string, at::ScalarType>& dtypes() {
  static const auto by_name = [] {
    const std::map<std::string, std::string> renamed = {{"byte", "uint8"},
                                                        {"char", "int8"},
                                                        {"short", "int16"},
                                                        {"int", "int32"},
                                                        {"long", "int64"},
                                                        {"half", "float16"},
                                                        {"float", "float32"},
                                                        {"double", "float64"},
                                                        {"complexhalf", "complex32"},
                                                        {"complexfloat", "complex64"},
                                                        {"complexdouble", "complex128"}};
    std::map<std::string, at::ScalarType> types;
    for (int code = 0; code < static_cast<int>(at::ScalarType::Undefined); ++code) {
      std::string name = c10::toString(static_cast<at::ScalarType>(code));
      for (char& c : name) c = static_cast<char>(std::tolower(c));
      types[renamed.contains(name) ? renamed.at(name) : name] = static_cast<at::ScalarType>(code);
    }
    return types;
  }();
  return by_name;
}

}  // namespace

at::Tensor view_of(const at::Tensor& buffer, at::ScalarType dtype, int64_t start,
                   at::IntArrayRef shape, at::IntArrayRef strides) {
  const at::TensorOptions options = at::TensorOptions(buffer.device()).dtype(dtype);
  auto view = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(buffer.storage()), c10::DispatchKeySet(options.computeDispatchKey()),
      options.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, start);
  return view;
}

at::Tensor byte_view(const at::Tensor& tensor) {
  const int64_t size = tensor.element_size();
  std::vector<int64_t> shape = tensor.sizes().vec();
  std::vector<int64_t> strides = tensor.strides().vec();
  for (int64_t& stride : strides) stride *= size;
  shape.push_back(size);
  strides.push_back(1);
  return view_of(tensor, at::kByte, tensor.storage_offset() * size, shape, strides);
}

at::Tensor host_bytes(const at::Tensor& tensor) {
  // Copying whole elements as integers works for every dtype, and is faster than single bytes.
  static const std::map<int64_t, at::ScalarType> same_size = {
      {1, at::kByte}, {2, at::kShort}, {4, at::kInt}, {8, at::kLong}, {16, at::kComplexDouble}};
  const at::Tensor plain = tensor.resolve_conj().resolve_neg();
  const at::Tensor bits = view_of(plain, same_size.at(plain.element_size()), plain.storage_offset(),
                                  plain.sizes(), plain.strides());
  return byte_view(bits.contiguous().cpu());
}

at::Tensor whole_storage(const at::Tensor& tensor) {
  return view_of(tensor, at::kByte, 0, {static_cast<int64_t>(tensor.storage().nbytes())}, {1});
}

std::string_view text_of(const at::Tensor& bytes) {
  return {static_cast<const char*>(bytes.const_data_ptr()), static_cast<size_t>(bytes.numel())};
}

std::vector<at::Tensor> local_tensors(const shardproof::State& leaf) {
  std::vector<at::Tensor> tensors;
  if (const auto* plain = leaf.get_if<shardproof::Tensor>()) tensors.push_back(plain->data);
  if (const auto* sharded = leaf.get_if<shardproof::ShardedTensor>()) {
    for (const shardproof::Shard& shard : sharded->shards) tensors.push_back(shard.data);
  }
  return tensors;
}

void collect_local_tensors(const shardproof::State& state, std::vector<at::Tensor>& tensors) {
  const auto collect = [&](const auto* items) {
    if (items == nullptr) return;
    for (const shardproof::State& item : *items) collect_local_tensors(item, tensors);
  };
  collect(state.get_if<shardproof::List>());
  collect(state.get_if<shardproof::Tuple>());
  if (const auto* dict = state.get_if<shardproof::Dict>()) {
    for (const auto& entry : *dict) collect_local_tensors(entry.second, tensors);
  }
  for (at::Tensor& tensor : local_tensors(state)) {
    if (tensor.defined()) tensors.push_back(std::move(tensor));
  }
}

at::ScalarType dtype_named(const std::string& name) {
  if (!dtypes().contains(name)) throw shardproof::NotImplemented("this LibTorch has no " + name);
  return dtypes().at(name);
}

std::string name_of(at::ScalarType dtype) {
  for (const auto& [name, type] : dtypes()) {
    if (type == dtype) return name;
  }
  return c10::toString(dtype);
}

}  // namespace harness
