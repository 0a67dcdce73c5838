// Questions about sets of boxes: which overlap, whether they tile, and which supply a wanted box.
#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <span>
#include <vector>

#include "layout/box.h"

namespace shardproof::detail {

// Finds overlaps without looking at every box. The boxes must outlive the set.
class BoxSet {
 public:
  explicit BoxSet(std::span<const Box* const> boxes);

  // The positions, in rising order, of the boxes that share an element with `box`.
  absl::InlinedVector<int, 1> overlapping(const Box& box) const;

  const Box& operator[](int position) const { return *boxes_[position]; }

 private:
  struct Entry {
    int64_t begin;  // Along `dim_`.
    int64_t reach;  // The furthest end of this box and those before it.
    int position;
  };

  absl::InlinedVector<const Box*, 1> boxes_;
  size_t dim_ = 0;
  std::vector<Entry> sorted_;  // Empty where a plain scan is as fast.
};

// Whether the boxes, which lie inside `region`, hold each of its elements exactly once.
bool tiles(const std::vector<const Box*>& boxes, const Box& region);

struct Supply {
  int source;  // A position in the set.
  Box box;     // Inside that box.
};

// Parts of the sources that tile `wanted`, or nothing if they leave a gap. Where sources overlap,
// the first supplies the elements.
std::optional<std::vector<Supply>> cover(const BoxSet& sources, const Box& wanted);

}  // namespace shardproof::detail
