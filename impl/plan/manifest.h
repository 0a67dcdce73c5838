// All that there is to know about a state except its tensors' data.
#pragma once

#include <absl/container/inlined_vector.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"
#include "layout/view.h"
#include "plan/tensor_specs.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {

struct Manifest {
  Outline tree;
  TensorSpecs tensors;  // By TensorRef::id.
};

// A box of one of a manifest's local tensors, in that tensor's own coordinates.
struct Region {
  int tensor;
  int shard;
  Box box;
};

// The memory behind a manifest, by tensor and shard.
using Views = std::vector<absl::InlinedVector<View, 1>>;

inline View view_of(const Views& views, const Region& region) {
  return views[region.tensor][region.shard].part(region.box);
}

std::string encode(const Manifest& manifest);
Manifest decode_manifest(std::string_view bytes);

// The two parts of an encoded manifest. Equal trees have equal bytes.
struct EncodedManifest {
  explicit EncodedManifest(std::string_view bytes);

  Outline decode_tree() const;
  TensorSpecs decode_tensors() const;

  std::string_view tree;
  std::string_view tensors;
};

void write_key(WireWriter& out, const Key& key);
Key read_key(WireReader& in);

void write_region(WireWriter& out, const Region& region);
Region read_region(WireReader& in);

}  // namespace shardproof::detail
