// Which parts of a global tensor a rank holds. Pure arithmetic, free of LibTorch.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "shardproof/shape.h"

namespace shardproof {

// A block of a global tensor, in elements.
struct Box {
  Shape offset;
  Shape size;

  bool operator==(const Box&) const = default;
};

// A box, and the position in the rank's local tensor at which it starts.
struct Piece {
  Box box;
  Shape local_offset;

  bool operator==(const Piece&) const = default;
};

// What one mesh dimension does to a tensor, as in DTensor. A negative `dim` counts from the end.
namespace placement {
struct Replicate {
  bool operator==(const Replicate&) const = default;
};
// The value is the sum of the ranks' tensors.
struct Partial {
  bool operator==(const Partial&) const = default;
};
struct Shard {
  int dim = 0;

  bool operator==(const Shard&) const = default;
};
struct Strided {
  int dim = 0;
  int64_t factor = 1;

  bool operator==(const Strided&) const = default;
};
}  // namespace placement
using Placement =
    std::variant<placement::Replicate, placement::Partial, placement::Shard, placement::Strided>;

// The shape of a device mesh, and one rank's place in it.
struct MeshPosition {
  Shape mesh;
  Shape coordinate;

  bool operator==(const MeshPosition&) const = default;
};

// How a tensor lies on a mesh: one placement for each mesh dimension, and one rank's position.
struct MeshPlacement {
  std::vector<Placement> placements;
  MeshPosition position;

  bool operator==(const MeshPlacement&) const = default;
};

// How a rank's data relates to that of other ranks with the same boxes: as a summand, or as a copy.
struct Role {
  int term = 0;     // Which summand of a partial tensor this is.
  int terms = 1;    // How many summands there are.
  int replica = 0;  // Ranks with the same number hold one full copy between them.

  bool operator==(const Role&) const = default;
};

// What one rank holds of a global tensor.
struct LocalLayout {
  Shape local_shape;
  std::vector<Piece> pieces;  // In row-major order; none of them is empty.
  Role role;
};

// Computes the layout of the rank at `position`, given one placement for each mesh dimension.
// Throws Error (shape_mismatch) if they do not fit `shape`.
LocalLayout mesh_layout(const Shape& shape, const std::vector<Placement>& placements,
                        const MeshPosition& position);

}  // namespace shardproof
