// Trees as torch.save pickles them, with their tensors' data in separate storages.
#pragma once

#include <string>
#include <vector>

#include "format/pickle_reader.h"
#include "format/pickle_writer.h"
#include "layout/dtype.h"
#include "state/outline.h"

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

// Each tensor must fill its storage, in row-major order.
void write_value(PickleWriter& out, const Outline& tree, const std::vector<StoredTensor>& tensors);

// Reads `value`, a part of `pickle`. OrderedDict and Counter become dicts, and torch.Size a tuple.
// Throws Error: `unsupported` for other classes and for integers beyond 64 bits, or `corrupt`.
StoredValue read_value(Pickle& pickle, const PyValue& value);

// Of a global such as torch.float32. Throws Error (unsupported, corrupt).
Dtype read_dtype(const PyValue& value);

void write_key(PickleWriter& out, const Key& key);

}  // namespace shardproof::detail
