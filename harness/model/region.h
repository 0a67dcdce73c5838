// The elements of a global tensor that one local tensor holds.
#pragma once

#include <functional>
#include <vector>

#include "values/shape.h"

namespace harness {

struct Run {
  int64_t start = 0;
  int64_t length = 0;

  bool operator==(const Run&) const = default;
};

// The global indices held along one dimension, ascending. If there are none, one run of length 0.
using Runs = std::vector<Run>;

int64_t total_length(const Runs& runs);

// The `count` indices from position `first` of that list on; fewer if the list ends.
Runs slice(const Runs& runs, int64_t first, int64_t count);

// Every combination of one index for each dimension, in row-major order.
struct Region {
  std::vector<Runs> dims;

  static Region whole(const Shape& shape);
  static Region box(const Shape& offset, const Shape& size);

  Shape local_shape() const;
  int64_t volume() const;
  std::vector<Box> boxes() const;  // None of them empty.
  bool contains(const Shape& coordinates) const;

  // Calls visit(global position, length) for the stretches of a tensor of that `shape` that make up
  // the local positions from `first` to `first + count`. Positions are row-major.
  void for_each_stretch(const Shape& shape, int64_t first, int64_t count,
                        const std::function<void(int64_t, int64_t)>& visit) const;

  bool operator==(const Region&) const = default;
};

int64_t common_volume(const Region& a, const Region& b);

}  // namespace harness
