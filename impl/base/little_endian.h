// Writes and reads little-endian integers of fixed width, as pickles and zip files store them.
// Every `width` is in bytes, and at most 8.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "base/errors.h"

namespace shardproof::detail {

static_assert(std::endian::native == std::endian::little,
              "tensors are written and read as they lie in memory");

inline void put_number(std::string& out, uint64_t value, int width) {
  out.append(reinterpret_cast<const char*>(&value), width);
}

// An output buffer that appends small fields faster than std::string::append does.
class ByteSink {
 public:
  size_t size() const { return size_; }
  std::string_view bytes() const { return {bytes_.data(), size_}; }

  [[gnu::always_inline]] void number(uint64_t value, int width) {
    std::memcpy(room(sizeof value), &value, sizeof value);
    size_ += width;
  }

  void append(std::string_view bytes) {
    std::ranges::copy(bytes, room(bytes.size()));
    size_ += bytes.size();
  }

  void clear() { size_ = 0; }

  std::string take() {
    bytes_.resize(std::exchange(size_, 0));
    return std::exchange(bytes_, {});
  }

 private:
  [[gnu::always_inline]] char* room(size_t count) {
    constexpr size_t kSlack = 256;
    if (bytes_.size() - size_ < count) bytes_.resize(size_ + count + kSlack);
    return bytes_.data() + size_;
  }

  std::string bytes_;  // Only its first `size_` bytes are in use.
  size_t size_ = 0;
};

// Consumes bytes from the front of a buffer, which must outlive the cursor. Reading past the end
// throws Error (corrupt).
class ByteCursor {
 public:
  explicit ByteCursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  [[gnu::always_inline]] std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw_corrupt("the data ends too early");
    const std::string_view taken{rest_.begin(), rest_.begin() + size};
    rest_.remove_prefix(size);
    return taken;
  }

  [[gnu::always_inline]] uint64_t number(int width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), width);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace shardproof::detail
