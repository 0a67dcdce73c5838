// Computes which elements a rank holds of a tensor with DTensor's placements.
#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "layout/box.h"
#include "shardproof/error.h"
#include "shardproof/layout.h"

namespace shardproof {
namespace {

// A range of consecutive indices along one tensor dimension.
struct Run {
  int64_t begin;
  int64_t size;
};

// How one mesh dimension shards one tensor dimension. A factor of 1 is Shard, and a larger one is
// the split factor of a strided shard.
struct Cut {
  int64_t ranks;
  int64_t index;
  int64_t factor;
};

[[noreturn]] void refuse(const std::string& reason) {
  throw Error(ErrorKind::shape_mismatch, "mesh_layout: " + reason);
}

// Chunk `index` of `run`, split as torch.chunk does: the last chunks may be short or empty.
Run part_of(Run run, int64_t parts, int64_t index) {
  const int64_t size = run.size / parts + (run.size % parts != 0);
  const int64_t begin = std::min(run.size, index * size);
  return {run.begin + begin, std::min(size, run.size - begin)};
}

int64_t total_size(const std::vector<Run>& runs) {
  int64_t size = 0;
  for (const Run& run : runs) size += run.size;
  return size;
}

// Treats `runs` as one list of indices, and returns those that the cut leaves to this rank.
// Adjacent runs are merged.
std::vector<Run> apply_cut(const std::vector<Run>& runs, const Cut& cut) {
  const Run all{0, total_size(runs)};
  std::vector<Run> kept;
  auto run = runs.begin();
  int64_t run_start = 0;  // Where `run` starts in the list of indices.
  for (int64_t i = 0; i < cut.factor; ++i) {
    const Run piece = part_of(all, cut.factor, i);
    if (piece.size == 0) break;
    for (Run left = part_of(piece, cut.ranks, cut.index); left.size > 0;) {
      for (; left.begin >= run_start + run->size; ++run) run_start += run->size;
      const int64_t skipped = left.begin - run_start;
      const Run next{run->begin + skipped, std::min(left.size, run->size - skipped)};
      if (!kept.empty() && kept.back().begin + kept.back().size == next.begin) {
        kept.back().size += next.size;
      } else {
        kept.push_back(next);
      }
      left = {left.begin + next.size, left.size - next.size};
    }
  }
  return kept;
}

// Inserts a mesh dimension's cut into `order`, which holds those of the later mesh dimensions. If
// its factor is the product of the first few of their sizes, it means "shard after those", and goes
// behind them as an ordinary shard. Otherwise it goes first.
void add_earlier_cut(std::vector<Cut>& order, const Cut& cut) {
  int64_t product = 1;
  auto position = order.begin();
  for (; product < cut.factor && position != order.end(); ++position) product *= position->ranks;
  if (product == cut.factor) {
    order.insert(position, {cut.ranks, cut.index, 1});
  } else {
    order.insert(order.begin(), cut);
  }
}

// For each tensor dimension, its cuts in the order in which they apply.
std::vector<std::vector<Cut>> cutting_orders(const Shape& shape,
                                             const std::vector<Placement>& placements,
                                             const MeshPosition& position) {
  const int dims = static_cast<int>(shape.size());
  std::vector<std::vector<Cut>> orders(dims);
  for (size_t m = placements.size(); m-- > 0;) {
    placement::Strided strided;
    if (const auto* shard = std::get_if<placement::Shard>(&placements[m])) {
      strided.dim = shard->dim;
    } else if (const auto* given = std::get_if<placement::Strided>(&placements[m])) {
      strided = *given;
    } else {
      continue;
    }
    if (strided.dim < -dims || strided.dim >= dims) {
      refuse("shape " + detail::to_text(shape) + " has no dimension " +
             std::to_string(strided.dim));
    }
    if (strided.factor < 1)
      refuse("split factor " + std::to_string(strided.factor) + " is below 1");
    add_earlier_cut(orders[(strided.dim + dims) % dims],
                    {position.mesh[m], position.coordinate[m], strided.factor});
  }
  return orders;
}

Role role_at(const std::vector<Placement>& placements, const MeshPosition& position) {
  Role role;
  for (size_t m = 0; m < placements.size(); ++m) {
    const int ranks = static_cast<int>(position.mesh[m]);
    const int index = static_cast<int>(position.coordinate[m]);
    if (std::holds_alternative<placement::Partial>(placements[m])) {
      role.term = role.term * ranks + index;
      role.terms *= ranks;
    } else if (std::holds_alternative<placement::Replicate>(placements[m])) {
      role.replica = role.replica * ranks + index;
    }
  }
  return role;
}

// Adds a dimension: returns one piece for each pair of a given piece and a run of the new
// dimension.
std::vector<Piece> extend(const std::vector<Piece>& pieces, const std::vector<Run>& runs) {
  std::vector<Piece> extended;
  extended.reserve(pieces.size() * runs.size());
  for (const Piece& piece : pieces) {
    int64_t local_offset = 0;
    for (const Run& run : runs) {
      Piece& next = extended.emplace_back(piece);
      next.box.offset.push_back(run.begin);
      next.box.size.push_back(run.size);
      next.local_offset.push_back(local_offset);
      local_offset += run.size;
    }
  }
  return extended;
}

}  // namespace

LocalLayout mesh_layout(const Shape& shape, const std::vector<Placement>& placements,
                        const MeshPosition& position) {
  using detail::to_text;
  if (!detail::checked_bytes(shape, 1)) refuse(to_text(shape) + " is not a valid shape");
  if (!detail::fits({position.coordinate, Shape(position.mesh.size(), 1)}, position.mesh)) {
    refuse("coordinate " + to_text(position.coordinate) + " is not in mesh " +
           to_text(position.mesh));
  }
  if (placements.size() != position.mesh.size()) {
    refuse(std::to_string(placements.size()) + " placements for mesh " + to_text(position.mesh));
  }

  const std::vector<std::vector<Cut>> orders = cutting_orders(shape, placements, position);
  LocalLayout layout{{}, std::vector<Piece>(1), role_at(placements, position)};
  for (size_t d = 0; d < shape.size(); ++d) {
    std::vector<Run> runs;
    if (shape[d] > 0) runs.push_back({0, shape[d]});
    for (const Cut& cut : orders[d]) runs = apply_cut(runs, cut);
    layout.local_shape.push_back(total_size(runs));
    layout.pieces = extend(layout.pieces, runs);
  }
  return layout;
}

}  // namespace shardproof
