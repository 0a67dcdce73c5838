// Arithmetic on shapes and boxes. A box is a rectangular block of a tensor, given by an offset and
// a size in each dimension. The arguments of one call must have the same number of dimensions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardproof/layout.h"

namespace shardproof::detail {

// The most dimensions that a tensor in a checkpoint may have.
inline constexpr size_t kMaxDimensions = 64;

// The number of elements; 1 for a shape without dimensions.
int64_t volume(const Shape& size);

// The size in bytes, or nothing if a dimension is negative or the result is not below 2^62.
std::optional<int64_t> checked_bytes(const Shape& size, int element_size);

// The box that covers all of a tensor of that size.
Box whole(const Shape& size);

// Whether `box` has as many dimensions as `shape` and lies inside it. It cannot overflow, so it is
// safe on untrusted values.
bool fits(const Box& box, const Shape& shape);

// Whether the boxes share an element.
bool overlap(const Box& a, const Box& b);

// The elements that two overlapping boxes share.
Box intersection(const Box& a, const Box& b);

// `box`, counted from `origin` instead of from zero.
Box relative_to(Box box, const Shape& origin);

// Translates `part`, a box inside `piece.box`, from global coordinates to those of the local
// tensor.
Box local_box(Box part, const Piece& piece);

// Cuts `box` into slabs: boxes of at most `max_elements` each, which follow each other in its
// row-major order. This is how large tensors are processed in bounded memory.
std::vector<Box> slabs(const Box& box, int64_t max_elements);

std::string to_text(const Shape& shape);  // [5, 3]
std::string to_text(const Box& box);      // [2:5, 0:3]

}  // namespace shardproof::detail
