// A manifest describes a state without its tensors' data: the tree, the non-tensor values, and each
// tensor's dtype, shape, device and shards. Ranks exchange manifests, and plan from them alone.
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

// Splits an encoded manifest into its two parts without decoding them. Equal trees have equal
// bytes, so a tree that many ranks send need be decoded only once. The bytes must outlive this
// object.
struct EncodedManifest {
  explicit EncodedManifest(std::string_view bytes);

  TreeSpec decode_tree() const;
  TensorSpecs decode_tensors() const;

  std::string_view tree;
  std::string_view tensors;
};

void write_key(WireWriter& out, const Key& key);
Key read_key(WireReader& in);

void write_region(WireWriter& out, const Region& region);
Region read_region(WireReader& in);

}  // namespace shardproof::detail
