// Works out which part of a tensor one rank holds under a layout.
#pragma once

#include "model/region.h"
#include "model/topology.h"

namespace harness {

// One rank's share of one tensor.
struct Sharding {
  Layout::Kind kind = Layout::Kind::plain;

  // One region for each local tensor. Only the `shards` layout can have none or several.
  std::vector<Region> regions;

  // A `mesh` layout sets the next three fields, and has no negative dimension in its placements. A
  // `flat` layout has no placements, and its mesh is all members in a row.
  std::vector<Placement> placements;
  Shape mesh;
  Shape coordinate;           // The rank's position in the mesh.
  int64_t padded_length = 0;  // For `flat`: the length of each rank's chunk, with padding.

  std::optional<MeshOfRanks> submesh;  // Unset if the tensor lies on the case's own mesh.

  std::vector<DeclaredShard> declared;  // For `shards`: the boxes of all ranks.

  // A partial tensor is the sum of `terms` summands, and the rank holds part of number `term`.
  int term = 0;
  int terms = 1;
  int replica = 0;  // Which copy of a replicated tensor the rank's part belongs to.

  static Sharding whole(const Shape& shape) { return {.regions = {Region::whole(shape)}}; }

  bool is_sharded() const { return kind != Layout::Kind::plain; }
  int64_t volume() const;

  bool operator==(const Sharding&) const = default;
};

// Returns the share of `rank`, which must be a member. Throws ScenarioError if the layout does not
// fit the shape or the topology.
Sharding shard(const Shape& shape, const Layout& layout, const Topology& topology, int rank);

// Formats placements as a scenario writes them, such as "replicate, shard(0)".
std::string show(const std::vector<Placement>& placements);

}  // namespace harness
