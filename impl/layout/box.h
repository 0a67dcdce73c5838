// Arithmetic on shapes and boxes. Arguments of one call have the same number of dimensions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "shardproof/layout.h"

namespace shardproof::detail {

// The most that a stored tensor may have.
inline constexpr size_t kMaxDimensions = 64;

// The number of elements; 1 for a shape without dimensions.
int64_t volume(const Shape& size);

// The size in bytes, or nothing if a dimension is negative or the result is not below 2^62.
std::optional<int64_t> checked_bytes(const Shape& size, int element_size);

Box whole(const Shape& size);

// Whether `box` has the dimensions of `shape` and lies inside it. Safe on any values.
bool fits(const Box& box, const Shape& shape);

// Whether the boxes share an element.
bool overlap(const Box& a, const Box& b);

// The elements that two overlapping boxes share.
Box intersection(const Box& a, const Box& b);

// `box`, counted from `origin` instead of from zero.
Box relative_to(Box box, const Shape& origin);

// Where a part of `piece.box` lies in the local tensor.
Box local_box(Box part, const Piece& piece);

// Cuts `box` into consecutive runs of its row-major order, each a box of at most `max_elements`.
std::vector<Box> slabs(const Box& box, int64_t max_elements);

std::string to_text(const Shape& shape);  // [5, 3]
std::string to_text(const Box& box);      // [2:5, 0:3]

}  // namespace shardproof::detail
