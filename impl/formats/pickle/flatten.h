// Lists the tensors and plain values in anything that torch.save can write, under flat, dotted
// keys. Unlike `read_value`, it looks inside Python objects, such as a whole pickled module, and
// reads no tensor's data.
//
// An object's attributes become keys, beside `__class__` and any `__args__` of the call that makes
// it. A sparse, quantized or distributed tensor is listed as the plain tensors that it is made of.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/pickle/pickle_reader.h"
#include "formats/pickle/torch_pickle.h"

namespace shardproof::detail {

// Exactly one of `tensor`, `value` and `same_as` is set.
struct FlatLeaf {
  std::string key;
  std::optional<StoredTensor> tensor;
  const PyValue* value = nullptr;  // A plain value, which belongs to the pickle.
  // Where objects refer to each other in a cycle, the key at which this one was listed.
  std::optional<std::string> same_as;
};

// The keys start with `root_key`, if there is one. Empty dicts have no leaves. Throws Error:
// `corrupt`, or `unsupported` if the value is nested more than 800 deep.
std::vector<FlatLeaf> flatten(Pickle& pickle, const std::optional<std::string>& root_key = {});

// Whether the value would be one leaf that is not a tensor: it holds no storage, dict or cycle.
// Throws as `flatten` does.
bool is_plain_value(Pickle& pickle, const PyValue& value);

// How a pickle refers to the memory of its tensors.
struct StorageReference {
  std::string_view name;
  Dtype dtype;  // For quantized elements, the integer type that holds them.
  int64_t bytes;
};

// Returns nothing if the value is not a storage. Throws Error (corrupt, unsupported).
std::optional<StorageReference> storage_reference(const PyValue& value);

}  // namespace shardproof::detail
