// Seeded shapes and boxes, and the brute-force view of a box as its elements.
#pragma once

#include <random>
#include <vector>

#include "layout/box.h"

namespace shardproof::detail {

class RandomBoxes {
 public:
  explicit RandomBoxes(int seed) : engine_(seed) {}

  // Both bounds are included.
  int between(int64_t low, int64_t high) {
    return static_cast<int>(low + static_cast<int64_t>(engine_() % (high - low + 1)));
  }

  Shape shape(int min_dims, int max_dims, int min_length, int max_length) {
    Shape result(between(min_dims, max_dims));
    for (int64_t& length : result) length = between(min_length, max_length);
    return result;
  }

  // Returns a box with at least one element. The shape must have one too.
  Box box_in(const Shape& shape) {
    Box box;
    for (int64_t length : shape) {
      box.offset.push_back(between(0, length - 1));
      box.size.push_back(between(1, length - box.offset.back()));
    }
    return box;
  }

  std::vector<Box> tiling(const Shape& shape, int cuts) {
    std::vector<Box> boxes = {whole(shape)};
    for (int i = 0; i < cuts && !shape.empty(); ++i) {
      Box& first = boxes[between(0, std::ssize(boxes) - 1)];
      const int d = between(0, std::ssize(shape) - 1);
      if (first.size[d] < 2) continue;
      Box second = first;
      first.size[d] = between(1, first.size[d] - 1);
      second.offset[d] += first.size[d];
      second.size[d] -= first.size[d];
      boxes.push_back(second);
    }
    return boxes;
  }

 private:
  std::mt19937_64 engine_;
};

// The row-major positions in `shape` of the box's elements, in the box's own row-major order.
inline std::vector<int64_t> elements_of(const Box& box, const Shape& shape) {
  std::vector<int64_t> positions = {0};
  for (size_t d = 0; d < shape.size(); ++d) {
    std::vector<int64_t> next;
    for (int64_t outer : positions) {
      for (int64_t i = 0; i < box.size[d]; ++i)
        next.push_back(outer * shape[d] + box.offset[d] + i);
    }
    positions = next;
  }
  return positions;
}

}  // namespace shardproof::detail
