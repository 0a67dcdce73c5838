// Tensor shapes and boxes, shared by scenarios, the model and the protocol.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace harness {

// One integer for each dimension. It also serves for offsets, coordinates and strides.
using Shape = std::vector<int64_t>;

// A rectangular block of a global tensor, and its place in the local tensor that holds it.
struct Box {
  Shape offset;  // Where the block starts in the global tensor.
  Shape size;
  Shape at;  // Where the block starts in the local tensor.

  auto operator<=>(const Box&) const = default;
};

int64_t numel(const Shape& shape);
Shape row_major_strides(const Shape& shape);

// Converts a row-major position in a tensor of `shape` to the element's coordinates.
Shape unravel(int64_t position, const Shape& shape);

// Formats a shape as "[5, 3]".
std::string show(const Shape& shape);

}  // namespace harness
