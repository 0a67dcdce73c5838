// A sequence that seldom has more than one item, and holds that one without an allocation. Planning
// makes several for every tensor.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

namespace shardproof::detail {

// Used as a std::vector is, except that moving it may move its item.
template <class T>
class Few {
 public:
  using value_type = T;

  Few() = default;
  Few(std::initializer_list<T> items) : Few(items.begin(), items.end()) {}
  Few(const std::vector<T>& items) : Few(items.begin(), items.end()) {}
  Few(std::vector<T>&& items) : many_(std::move(items)) {}
  template <std::input_iterator Iterator>
  Few(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace_back(*first);
  }

  size_t size() const { return one_ ? 1 : many_.size(); }
  bool empty() const { return size() == 0; }
  T* data() { return one_ ? &*one_ : many_.data(); }
  const T* data() const { return one_ ? &*one_ : many_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }

  T& emplace_back(T item = T()) {
    if (empty()) return one_.emplace(std::move(item));
    if (one_) {
      many_.reserve(2);
      many_.push_back(std::move(*one_));
      one_.reset();
    }
    return many_.emplace_back(std::move(item));
  }
  void push_back(T item) { emplace_back(std::move(item)); }
  void clear() { *this = Few(); }

  friend bool operator==(const Few& a, const Few& b) { return std::ranges::equal(a, b); }

 private:
  std::optional<T> one_;  // Only while `many_` is empty.
  std::vector<T> many_;
};

}  // namespace shardproof::detail
