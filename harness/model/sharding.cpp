#include "model/sharding.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness {
namespace {

// Returns part `index` of `count`, cut as torch.chunk does: the parts are equal, except that the
// last ones may be short or empty.
Runs chunk(const Runs& runs, int64_t index, int64_t count) {
  const int64_t length = (total_length(runs) + count - 1) / count;
  return slice(runs, index * length, length);
}

// Cuts `runs` into `factor` pieces, and returns part `index` of `count` of every piece.
Runs strided_chunk(const Runs& runs, int64_t index, int64_t count, int64_t factor) {
  Runs held;
  for (int64_t piece = 0; piece < factor; ++piece) {
    for (const Run& run : chunk(chunk(runs, piece, factor), index, count)) {
      if (run.length == 0) continue;
      if (!held.empty() && held.back().start + held.back().length == run.start) {
        held.back().length += run.length;
      } else {
        held.push_back(run);
      }
    }
  }
  return held.empty() ? slice(runs, 0, 0) : held;
}

// Returns the indices that the rank holds along tensor dimension `dim`.
//
// Suppose that later placements cut the same dimension over as many ranks as a strided placement's
// factor. The strided placement is then a plain cut, made after theirs. FSDP2 on top of tensor
// parallelism has this layout.
Runs held_along(const Sharding& sharding, int dim, int64_t length) {
  // The cuts in the order in which they are made, each as a mesh dimension and its factor.
  std::vector<std::pair<size_t, int64_t>> cuts;
  for (size_t m = sharding.mesh.size(); m-- > 0;) {
    const Placement& placement = sharding.placements[m];
    if (placement.kind < Placement::Kind::shard || placement.dim != dim) continue;
    auto place = cuts.begin();
    int64_t ranks = 1;
    while (ranks < placement.factor && place != cuts.end()) ranks *= sharding.mesh[place++->first];
    const bool is_plain = ranks == placement.factor;
    cuts.emplace(is_plain ? place : cuts.begin(), m, is_plain ? 1 : placement.factor);
  }
  Runs runs = {{0, length}};
  for (const auto& [m, factor] : cuts) {
    runs = strided_chunk(runs, sharding.coordinate[m], sharding.mesh[m], factor);
  }
  return runs;
}

Sharding on_mesh(const Shape& shape, const Layout& layout, const Shape& mesh, int position) {
  if (layout.placements.size() != mesh.size()) {
    throw ScenarioError(
        layout.where,
        fmt::format("the layout has {} and the mesh {} has {}",
                    plural(layout.placements.size(), "placement"), show(mesh),
                    plural(mesh.size(), "dimension")),
        "give one placement for each mesh dimension, as in \"replicate, shard(0)\"");
  }
  Sharding sharding{.kind = Layout::Kind::mesh,
                    .placements = layout.placements,
                    .mesh = mesh,
                    .coordinate = unravel(position, mesh)};
  const auto dims = static_cast<int>(shape.size());
  for (size_t m = 0; m < mesh.size(); ++m) {
    Placement& placement = sharding.placements[m];
    const auto size = static_cast<int>(mesh[m]);
    const auto index = static_cast<int>(sharding.coordinate[m]);
    if (placement.kind == Placement::Kind::replicate) {
      sharding.replica = sharding.replica * size + index;
    } else if (placement.kind == Placement::Kind::partial) {
      sharding.term = sharding.term * size + index;
      sharding.terms *= size;
    } else if (placement.dim < -dims || placement.dim >= dims) {
      throw ScenarioError(
          layout.where,
          fmt::format("a tensor of shape {} has no dimension {}", show(shape), placement.dim),
          dims == 0 ? "a 0-dim tensor can only be replicated or partial"
                    : fmt::format("its dimensions are 0 to {}", dims - 1));
    } else if (placement.dim < 0) {
      placement.dim += dims;
    }
  }
  Region& region = sharding.regions.emplace_back();
  for (int d = 0; d < dims; ++d) region.dims.push_back(held_along(sharding, d, shape[d]));
  return sharding;
}

Sharding flat(const Shape& shape, const Layout& layout, int64_t members, int position) {
  if (shape.size() != 1) {
    throw ScenarioError(layout.where, "a flat tensor has one dimension, not shape " + show(shape),
                        fmt::format("write tensor = [{}], or use shard(0)", numel(shape)));
  }
  return {.kind = Layout::Kind::flat,
          .regions = {{{chunk({{0, shape[0]}}, position, members)}}},
          .mesh = {members},
          .coordinate = {position},
          .padded_length = (shape[0] + members - 1) / members};
}

Sharding listed(const Layout& layout, const Topology& topology, int rank) {
  Sharding sharding{.kind = Layout::Kind::shards, .declared = layout.shards};
  for (const DeclaredShard& declared : layout.shards) {
    if (topology.member({declared.rank, layout.where}) == rank) {
      sharding.regions.push_back(Region::box(declared.offset, declared.size));
    }
  }
  return sharding;
}

}  // namespace

int64_t Sharding::volume() const {
  int64_t count = 0;
  for (const Region& region : regions) count += region.volume();
  return count;
}

Sharding shard(const Shape& shape, const Layout& layout, const Topology& topology, int rank) {
  const int position = topology.position(rank);
  if (layout.kind == Layout::Kind::plain) return Sharding::whole(shape);
  Sharding sharding = layout.kind == Layout::Kind::mesh
                          ? on_mesh(shape, layout, topology.mesh, position)
                      : layout.kind == Layout::Kind::flat
                          ? flat(shape, layout, std::ssize(topology.members), position)
                          : listed(layout, topology, rank);
  if (topology.is_submesh) sharding.submesh = {topology.members, topology.mesh};
  return sharding;
}

std::string show(const std::vector<Placement>& placements) {
  std::vector<std::string> words;
  words.reserve(placements.size());
  for (const auto& [kind, dim, factor] : placements) {
    words.push_back(kind == Placement::Kind::replicate ? "replicate"
                    : kind == Placement::Kind::partial ? "partial"
                    : kind == Placement::Kind::shard ? fmt::format("shard({})", dim)
                                                     : fmt::format("strided({}, {})", dim, factor));
  }
  return join(words, ", ");
}

}  // namespace harness
