// A manifest describes a state without its tensors' data: the tree, the non-tensor values, and each
// tensor's dtype, shape, device and shards. Ranks plan from manifests alone.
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
  TreeSpec tree;
  TensorSpecs tensors;  // By TensorRef::id.
};

// A box inside one shard of one of a manifest's tensors, in the coordinates of that shard's local
// tensor.
struct Region {
  int tensor;
  int shard;
  Box box;
};

// The memory of a manifest's tensors, indexed by tensor id and then by shard.
using Views = std::vector<absl::InlinedVector<View, 1>>;

inline View view_of(const Views& views, const Region& region) {
  return views[region.tensor][region.shard].part(region.box);
}

// For sending to other ranks, in the encoding of base/wire.h.
std::string encode(const Manifest& manifest);
Manifest decode_manifest(std::string_view bytes);

// Equal trees have equal bytes, and floats count as equal if their bits are.
std::string encode_tree(const TreeSpec& tree);
TreeSpec decode_tree(std::string_view bytes);

// Returns bytes that are equal for two manifests only if they differ in nothing but the values of
// their non-tensor leaves.
std::string encode_structure(const Manifest& manifest);

void write_key(WireWriter& out, const Key& key);
Key read_key(WireReader& in);

void write_region(WireWriter& out, const Region& region);
Region read_region(WireReader& in);

}  // namespace shardproof::detail
