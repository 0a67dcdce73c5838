// Shapes and boxes, as scenarios, the model and the protocol speak of them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace harness {

using Shape = std::vector<int64_t>;

// A block of a global tensor, and the position in a local tensor at which it starts.
struct Box {
  Shape offset;
  Shape size;
  Shape at;

  auto operator<=>(const Box&) const = default;
};

int64_t numel(const Shape& shape);
Shape row_major_strides(const Shape& shape);

// The coordinates of the element at that row-major position.
Shape unravel(int64_t position, const Shape& shape);

std::string show(const Shape& shape);  // "[5, 3]"

}  // namespace harness
