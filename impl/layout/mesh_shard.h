// A rank's share of a tensor in a few numbers: the mesh dimensions that divide the tensor, and the
// rank's position along them. Any rank can work out another's boxes from these, so they need not be
// sent.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>

#include "shardproof/layout.h"

namespace shardproof::detail {

// A mesh dimension that shards a tensor or holds its terms. Those that replicate it are left out.
struct MeshAxis {
  static constexpr int kPartial = -1;

  int64_t ranks;
  int dim;         // The tensor's dimension, or kPartial.
  int64_t factor;  // The split factor; 1 unless the shard is strided.

  bool operator==(const MeshAxis&) const = default;
};
using MeshAxes = absl::InlinedVector<MeshAxis, 1>;

struct MeshShard {
  MeshAxes axes;
  int position = 0;  // Counted in row-major order. Ranks at the same position are replicas.

  bool operator==(const MeshShard&) const = default;
};

// Returns nothing unless `mesh` is a valid placement of a tensor with that many dimensions.
std::optional<MeshShard> mesh_shard(const MeshPlacement& mesh, size_t dims);

int position_count(const MeshAxes& axes);

// What the rank at `position` holds. The role's `replica` is 0.
LocalLayout layout_at(const Shape& shape, const MeshAxes& axes, int position);

}  // namespace shardproof::detail
