// What one rank holds of a tensor under a layout.
#pragma once

#include "model/region.h"
#include "model/topology.h"

namespace harness {

struct Sharding {
  Layout::Kind kind = Layout::Kind::plain;
  std::vector<Region> regions;  // One for each local tensor; only `shards` has none or several.

  // For `mesh`, and for `flat`, whose mesh is all members in a row. Dimensions count from 0.
  std::vector<Placement> placements;
  Shape mesh;
  Shape coordinate;
  int64_t padded_length = 0;  // Of a flat chunk.

  std::vector<DeclaredShard> declared;  // For `shards`: every rank's.

  int term = 0;  // Which summand of a partial tensor the rank holds, of how many.
  int terms = 1;
  int replica = 0;  // Which copy of the tensor the rank is part of.

  static Sharding whole(const Shape& shape) { return {.regions = {Region::whole(shape)}}; }

  bool is_sharded() const { return kind != Layout::Kind::plain; }
  int64_t volume() const;

  bool operator==(const Sharding&) const = default;
};

// Throws ScenarioError if the layout does not fit the shape or the topology.
Sharding shard(const Shape& shape, const Layout& layout, const Topology& topology, int rank);

std::string show(const std::vector<Placement>& placements);  // "replicate, shard(0)"

}  // namespace harness
