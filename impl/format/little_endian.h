// Fixed-width integers as pickles and zip files store them.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "format/errors.h"

namespace shardproof::detail {

static_assert(std::endian::native == std::endian::little,
              "tensors are written and read as they lie in memory");

inline void put_number(std::string& out, uint64_t value, int width) {
  out.append(reinterpret_cast<const char*>(&value), width);
}

// Reads from the front of bytes that outlive it. Throws Error (corrupt) at their end.
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw_corrupt("the data ends too early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(int width) {
    uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), width);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace shardproof::detail
