// Trees as torch.save pickles them, with their tensors' data in separate storages.
#pragma once

#include <string>
#include <vector>

#include "formats/pickle/pickle_reader.h"
#include "formats/pickle/pickle_writer.h"
#include "formats/pickle/repickle.h"
#include "layout/dtype.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {

// A strided view of the zip entry data/<storage>. Offset and strides are in elements.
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
  Outline tree;
  std::vector<StoredTensor> tensors;  // By TensorRef::id, in the order of first appearance.
};

// Each tensor must fill its storage, in row-major order. Returns the storages of the tree's opaque
// values, which are numbered on from the number of tensors.
std::vector<std::string_view> write_value(PickleWriter& out, const Outline& tree,
                                          const std::vector<StoredTensor>& tensors);

// Reads `value`, a part of `pickle`. OrderedDict and Counter become dicts, torch.Size a tuple, and
// whatever else a tree has no type for is opaque. Throws Error (corrupt, unsupported).
StoredValue read_value(Pickle& pickle, const PyValue& value, const ReadStorage& read_storage = {});

// Of a global such as torch.float32. Throws Error (unsupported, corrupt).
Dtype read_dtype(const PyValue& value);

void write_key(PickleWriter& out, const Key& key);

}  // namespace shardproof::detail
