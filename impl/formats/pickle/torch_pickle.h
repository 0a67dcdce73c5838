// Writes and reads values as torch.save pickles them. Such a pickle describes its tensors, but
// their data is in storages, which are separate entries of the surrounding zip archive.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/pickle/pickle_reader.h"
#include "formats/pickle/pickle_writer.h"
#include "formats/pickle/repickle.h"
#include "layout/dtype.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {

// A tensor as the pickle describes it: a strided view of the zip entry data/<storage>. The offset
// and the strides are in elements.
struct StoredTensor {
  Dtype dtype;
  std::string storage;
  Shape size;
  Shape stride;
  int64_t offset = 0;
  bool conj = false;
  bool neg = false;
};

struct StoredValue {
  TreeSpec tree;
  std::vector<StoredTensor> tensors;  // By TensorRef::id, in the order of first appearance.
};

// Pushes `tree`, whose TensorRefs index `tensors`. Each tensor must fill its storage, in row-major
// order. Returns the storages of the tree's Opaque leaves, which point into the tree. The caller
// must store them under the numbers from `tensors.size()` up.
std::vector<std::string_view> write_value(PickleWriter& out, const TreeSpec& tree,
                                          const std::vector<StoredTensor>& tensors);

// Reads `value`, which belongs to `pickle`. OrderedDict and Counter become dicts, torch.Size a
// tuple, and whatever else a tree has no type for an Opaque leaf. `read_storage` supplies the data
// of tensors inside those. Throws Error (corrupt, unsupported).
StoredValue read_value(Pickle& pickle, const PyValue& value, const ReadStorage& read_storage = {});

// Reads the arguments of one of PyTorch's functions that rebuild a tensor. They start with its
// storage, offset, size and stride, and may have a dict of flags at position `flags_at`.
StoredTensor read_stored_tensor(Dtype dtype, PyValue::Items arguments, size_t flags_at);

// Returns the value's bytes if it is a `bytes`, however its protocol spells one.
std::optional<std::string> read_bytes(const PyValue& value);

// Reads a global such as torch.float32. Throws Error (unsupported, corrupt).
Dtype read_dtype(const PyValue& value);

void write_key(PickleWriter& out, const Key& key);

}  // namespace shardproof::detail
