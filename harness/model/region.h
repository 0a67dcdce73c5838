// Describes which elements of a global tensor one local tensor holds. A single box is not enough
// for that, because a strided placement leaves gaps.
#pragma once

#include <functional>
#include <vector>

#include "values/shape.h"

namespace harness {

// A range of consecutive indices along one dimension.
struct Run {
  int64_t start = 0;
  int64_t length = 0;

  bool operator==(const Run&) const = default;
};

// The global indices that are held along one dimension, in ascending order. If none are held, it
// has one run of length 0.
using Runs = std::vector<Run>;

int64_t total_length(const Runs& runs);

// Treats `runs` as a list of indices, and returns `count` of them from position `first` on, or
// fewer if the list ends.
Runs slice(const Runs& runs, int64_t first, int64_t count);

// The elements at every combination of one held index for each dimension. The local tensor stores
// them in row-major order.
struct Region {
  std::vector<Runs> dims;

  static Region whole(const Shape& shape);
  static Region box(const Shape& offset, const Shape& size);

  Shape local_shape() const;
  int64_t volume() const;
  std::vector<Box> boxes() const;  // The region as boxes, none of which is empty.
  bool contains(const Shape& coordinates) const;

  // Maps `count` local elements, from local position `first` on, to the global tensor of `shape`.
  // Calls visit(global position, length) for each contiguous stretch, in order. All positions are
  // row-major.
  void for_each_stretch(const Shape& shape, int64_t first, int64_t count,
                        const std::function<void(int64_t, int64_t)>& visit) const;

  bool operator==(const Region&) const = default;
};

// Returns the number of elements that both regions hold.
int64_t common_volume(const Region& a, const Region& b);

}  // namespace harness
