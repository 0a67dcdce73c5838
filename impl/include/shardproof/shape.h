// Sizes, offsets or strides: one number for each dimension.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

namespace shardproof {

// Used as a std::vector<int64_t> is, and converts from one and to at::IntArrayRef. Up to four
// numbers need no allocation, which would otherwise be most of the cost of planning for many small
// tensors.
class Shape {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  Shape() = default;
  explicit Shape(size_t count, int64_t value = 0) { resize(count, value); }
  template <std::forward_iterator Iterator>
  Shape(Iterator first, Iterator last) {
    reserve(static_cast<size_t>(std::distance(first, last)));
    size_ = static_cast<uint32_t>(std::copy(first, last, data()) - data());
  }
  Shape(std::initializer_list<int64_t> values) : Shape(values.begin(), values.end()) {}
  Shape(const std::vector<int64_t>& values) : Shape(values.begin(), values.end()) {}

  Shape(const Shape& other) : storage_(other.storage_), size_(other.size_) {
    if (other.is_inline()) return;
    capacity_ = other.capacity_;
    storage_.heap = new int64_t[capacity_];
    std::copy_n(other.storage_.heap, size_, storage_.heap);
  }
  Shape(Shape&& other) noexcept
      : storage_(other.storage_),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, kInline)) {}
  Shape& operator=(Shape other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Shape() {
    if (!is_inline()) delete[] storage_.heap;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return is_inline() ? storage_.values : storage_.heap; }
  const int64_t* data() const { return is_inline() ? storage_.values : storage_.heap; }

  iterator begin() { return data(); }
  iterator end() { return data() + size_; }
  const_iterator begin() const { return data(); }
  const_iterator end() const { return data() + size_; }

  int64_t& operator[](size_t index) { return data()[index]; }
  const int64_t& operator[](size_t index) const { return data()[index]; }
  const int64_t& front() const { return *data(); }
  int64_t& back() { return data()[size_ - 1]; }
  const int64_t& back() const { return data()[size_ - 1]; }

  void reserve(size_t count) {
    if (count <= capacity_) return;
    count = std::max<size_t>(count, size_t{2} * capacity_);
    auto* larger = new int64_t[count];
    std::copy(begin(), end(), larger);
    if (!is_inline()) delete[] storage_.heap;
    storage_.heap = larger;
    capacity_ = static_cast<uint32_t>(count);
  }
  void resize(size_t count, int64_t value = 0) {
    reserve(count);
    for (int64_t* const values = data(); size_ < count; ++size_) values[size_] = value;
    size_ = static_cast<uint32_t>(count);
  }
  void push_back(int64_t value) { resize(size_ + 1, value); }
  void pop_back() { --size_; }

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }
  friend std::strong_ordering operator<=>(const Shape& a, const Shape& b) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  static constexpr uint32_t kInline = 4;

  bool is_inline() const { return capacity_ == kInline; }

  union Storage {
    int64_t values[kInline];
    int64_t* heap;
  } storage_{};
  uint32_t size_ = 0;
  uint32_t capacity_ = kInline;
};

}  // namespace shardproof
