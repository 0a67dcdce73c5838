// Sizes, offsets or strides: one number for each dimension of a tensor.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace shardproof {

// Use it like a std::vector<int64_t>. It converts from such a vector, and to at::IntArrayRef.
//
// Up to four numbers are stored inline, because allocating them would be most of the cost of
// planning for many small tensors.
class Shape : public absl::InlinedVector<int64_t, 4> {
 public:
  Shape() = default;
  explicit Shape(size_t count, int64_t value = 0) : InlinedVector(count, value) {}
  template <std::forward_iterator Iterator>
  Shape(Iterator first, Iterator last) : InlinedVector(first, last) {}
  Shape(std::initializer_list<int64_t> values) : InlinedVector(values) {}
  Shape(const std::vector<int64_t>& values) : InlinedVector(values.begin(), values.end()) {}

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend std::strong_ordering operator<=>(const Shape& a, const Shape& b) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }
};

}  // namespace shardproof
