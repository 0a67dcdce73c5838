#include "layout/mesh_shard.h"

#include <limits>
#include <variant>
#include <vector>

#include "layout/box.h"

namespace shardproof::detail {

std::optional<MeshShard> mesh_shard(const MeshPlacement& mesh, size_t dims) {
  const auto& [sizes, coordinate] = mesh.position;
  const std::optional<int64_t> ranks = checked_bytes(sizes, 1);
  if (!ranks || *ranks > std::numeric_limits<int>::max() ||
      mesh.placements.size() != sizes.size() ||
      !fits({coordinate, Shape(sizes.size(), 1)}, sizes)) {
    return std::nullopt;
  }
  MeshShard shard;
  for (size_t m = 0; m < sizes.size(); ++m) {
    const Placement& given = mesh.placements[m];
    if (std::holds_alternative<placement::Replicate>(given)) continue;
    MeshAxis axis{sizes[m], MeshAxis::kPartial, 1};
    if (!std::holds_alternative<placement::Partial>(given)) {
      const auto* plain = std::get_if<placement::Shard>(&given);
      const auto cut = plain ? placement::Strided{plain->dim} : std::get<placement::Strided>(given);
      axis.dim = cut.dim < 0 ? cut.dim + static_cast<int>(dims) : cut.dim;
      axis.factor = cut.factor;
      if (axis.dim < 0 || axis.dim >= static_cast<int>(dims) || cut.factor < 1) return std::nullopt;
    }
    shard.axes.push_back(axis);
    shard.position = static_cast<int>(shard.position * sizes[m] + coordinate[m]);
  }
  return shard;
}

int position_count(const MeshAxes& axes) {
  int64_t count = 1;
  for (const MeshAxis& axis : axes) count *= axis.ranks;
  return static_cast<int>(count);
}

LocalLayout layout_at(const Shape& shape, const MeshAxes& axes, int position) {
  std::vector<Placement> placements(axes.size(), placement::Partial{});
  MeshPosition at{Shape(axes.size()), Shape(axes.size())};
  for (size_t m = axes.size(); m-- > 0;) {
    const auto& [ranks, dim, factor] = axes[m];
    if (dim != MeshAxis::kPartial) placements[m] = placement::Strided{dim, factor};
    at.mesh[m] = ranks;
    at.coordinate[m] = position % ranks;
    position = static_cast<int>(position / ranks);
  }
  return mesh_layout(shape, placements, at);
}

}  // namespace shardproof::detail
