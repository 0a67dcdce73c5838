#include "layout/box.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace shardproof::detail {

int64_t volume(const Shape& size) {
  int64_t elements = 1;
  for (int64_t length : size) elements *= length;
  return elements;
}

std::optional<int64_t> checked_bytes(const Shape& size, int element_size) {
  constexpr int64_t kLimit = int64_t{1} << 62;
  int64_t bytes = element_size;
  bool empty = false;
  for (int64_t length : size) {
    if (length == 0) {
      empty = true;
    } else if (length < 0 || __builtin_mul_overflow(bytes, length, &bytes) || bytes >= kLimit) {
      return std::nullopt;
    }
  }
  return empty ? 0 : bytes;
}

Box whole(const Shape& size) {
  return {Shape(size.size(), 0), size};
}

bool fits(const Box& box, const Shape& shape) {
  if (box.offset.size() != shape.size() || box.size.size() != shape.size()) return false;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (box.offset[d] < 0 || box.size[d] < 0 || box.offset[d] > shape[d]) return false;
    if (box.size[d] > shape[d] - box.offset[d]) return false;
  }
  return true;
}

bool overlap(const Box& a, const Box& b) {
  for (size_t d = 0; d < a.size.size(); ++d) {
    const int64_t end = std::min(a.offset[d] + a.size[d], b.offset[d] + b.size[d]);
    if (std::max(a.offset[d], b.offset[d]) >= end) return false;
  }
  return true;
}

Box intersection(const Box& a, const Box& b) {
  Box shared = a;
  for (size_t d = 0; d < a.size.size(); ++d) {
    shared.offset[d] = std::max(a.offset[d], b.offset[d]);
    shared.size[d] = std::min(a.offset[d] + a.size[d], b.offset[d] + b.size[d]) - shared.offset[d];
  }
  return shared;
}

Box relative_to(Box box, const Shape& origin) {
  for (size_t d = 0; d < origin.size(); ++d) box.offset[d] -= origin[d];
  return box;
}

Box local_box(Box part, const Piece& piece) {
  for (size_t d = 0; d < part.offset.size(); ++d) {
    part.offset[d] += piece.local_offset[d] - piece.box.offset[d];
  }
  return part;
}

std::vector<Box> slabs(const Box& box, int64_t max_elements) {
  const int64_t elements = volume(box.size);
  if (elements == 0) return {};
  if (elements <= max_elements) return {box};

  // A slab is one index of each dimension before `cut`, a range of `cut`, and all of the rest.
  size_t cut = 0;
  int64_t inner = elements / box.size[0];
  while (inner > max_elements) inner /= box.size[++cut];
  const int64_t step = max_elements / inner;
  const auto end = [&](size_t d) { return box.offset[d] + box.size[d]; };

  std::vector<Box> result;
  Box slab = box;
  std::fill_n(slab.size.begin(), cut, 1);
  while (slab.offset[0] < end(0)) {
    slab.size[cut] = std::min(step, end(cut) - slab.offset[cut]);
    result.push_back(slab);
    slab.offset[cut] += slab.size[cut];
    for (size_t d = cut; d > 0 && slab.offset[d] == end(d); --d) {
      slab.offset[d] = box.offset[d];
      ++slab.offset[d - 1];
    }
  }
  return result;
}

std::string to_text(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string to_text(const Box& box) {
  std::vector<std::string> ranges(box.size.size());
  for (size_t d = 0; d < ranges.size(); ++d) {
    ranges[d] = fmt::format("{}:{}", box.offset[d], box.offset[d] + box.size[d]);
  }
  return fmt::format("[{}]", fmt::join(ranges, ", "));
}

}  // namespace shardproof::detail
