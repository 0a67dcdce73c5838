// A random number generator whose choices are the same with every standard library, so that a seed
// means the same scenarios everywhere. The standard distributions and std::shuffle do not promise
// that.
#pragma once

#include <initializer_list>
#include <utility>
#include <vector>

#include "model/generator.h"

namespace harness {

class Rng {
 public:
  explicit Rng(uint64_t seed) : seed_(seed) {}

  uint64_t next() { return mix(mix(seed_) + ++count_); }

  // Returns a number from 0 to `limit` - 1. `limit` must be positive.
  int64_t below(int64_t limit) { return static_cast<int64_t>(next() % limit); }

  // Returns true with a probability of `chance` in 100.
  bool percent(int chance) { return below(100) < chance; }

  // Returns one of `choices`, which must not be empty.
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  uint64_t seed_;
  uint64_t count_ = 0;
};

}  // namespace harness
