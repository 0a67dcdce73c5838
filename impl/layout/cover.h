// Queries on sets of boxes: which overlap a box, whether they tile it, and which parts cover it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <span>
#include <vector>

#include "layout/box.h"

namespace shardproof::detail {

// An index over boxes that finds overlaps without testing every box. It copies the pointers, so the
// boxes themselves must outlive it.
class BoxSet {
 public:
  explicit BoxSet(std::span<const Box* const> boxes);

  // The positions, in rising order, of the boxes that share an element with `box`.
  absl::InlinedVector<int, 1> overlapping(const Box& box) const;

  const Box& operator[](int position) const { return *boxes_[position]; }

 private:
  struct Entry {
    int64_t begin;  // Where the box starts along `dim_`.
    int64_t reach;  // The largest end, along `dim_`, of this box and those before it.
    int position;
  };

  absl::InlinedVector<const Box*, 1> boxes_;
  size_t dim_ = 0;  // The dimension in which the boxes have the most distinct offsets.
  // Sorted by `begin`. Empty if there are so few boxes that a scan is as fast.
  std::vector<Entry> sorted_;
};

// Whether the boxes, which lie inside `region`, hold each of its elements exactly once.
bool tiles(const std::vector<const Box*>& boxes, const Box& region);

// A part of one of the boxes in a BoxSet.
struct SourcePart {
  int source;  // That box's position in the set.
  Box box;     // The part, in the same coordinates as that box.
};

// Returns parts of the sources that tile `wanted`, or nothing if the sources leave a gap. Where
// sources overlap, the earliest one is used.
std::optional<std::vector<SourcePart>> cover(const BoxSet& sources, const Box& wanted);

}  // namespace shardproof::detail
