// A manifest describes a state without its tensors' data: the tree, the non-tensor values, and each
// tensor's dtype, shape, device and shards. Ranks plan from manifests alone.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"
#include "layout/view_list.h"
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

// The memory of a manifest's tensors: a view of each shard.
class Views {
 public:
  ViewList shards;

  // Starts the next tensor, whose shards the caller then appends to `shards`.
  void add_tensor() { first_.push_back(static_cast<int>(shards.size())); }
  void reserve(size_t tensors) {
    first_.reserve(tensors);
    shards.reserve(tensors);
  }

  // Converts between a tensor's shard and its position in `shards`.
  int position(int tensor, int shard = 0) const { return first_[tensor] + shard; }
  int tensor_at(size_t position) const {
    return static_cast<int>(std::ranges::upper_bound(first_, static_cast<int>(position)) -
                            first_.begin()) -
           1;
  }

  View at(int tensor, int shard = 0) const { return shards[position(tensor, shard)]; }

 private:
  std::vector<int> first_;
};

inline View view_of(const Views& views, const Region& region) {
  return views.shards.part(views.position(region.tensor, region.shard), region.box);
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
