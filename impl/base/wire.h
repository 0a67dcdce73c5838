// The compact encoding of the metadata that ranks send each other. Numbers are varints, and strings
// and shapes start with their length. Messages have no version, since all ranks run the same
// build. The chunk table (formats/dcp/chunk_table.h) stores numbers, strings, shapes and keys in
// this encoding too, so those must not change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardproof/error.h"
#include "shardproof/layout.h"

namespace shardproof::detail {

class WireWriter {
 public:
  void number(int64_t value) {
    auto rest = static_cast<uint64_t>(value);
    for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
    bytes_ += static_cast<char>(rest);
  }

  void text(std::string_view value) {
    number(std::ssize(value));
    bytes_ += value;
  }

  void shape(const Shape& value) {
    number(std::ssize(value));
    for (int64_t length : value) number(length);
  }

  void box(const Box& value) {
    shape(value.offset);
    shape(value.size);
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

inline std::vector<std::string> take_all(std::vector<WireWriter>& writers) {
  std::vector<std::string> messages;
  messages.reserve(writers.size());
  for (WireWriter& writer : writers) messages.push_back(writer.take());
  return messages;
}

// Reads what a WireWriter wrote, in the same order. The bytes must outlive the reader. Malformed
// input throws Error (unsupported).
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  int64_t number() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return static_cast<int64_t>(value);
    }
    malformed();
  }

  int small_number() { return static_cast<int>(number()); }

  // Reads the length of a list. Each element takes at least a byte, so a length beyond the
  // remaining bytes is refused before anything is allocated for it.
  size_t count() {
    const auto value = static_cast<size_t>(number());
    if (value > rest_.size()) malformed();
    return value;
  }

  std::string_view text() {
    const size_t size = count();
    const std::string_view value = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return value;
  }

  Shape shape() {
    Shape value(count());
    for (int64_t& length : value) length = number();
    return value;
  }

  Box box() { return {shape(), shape()}; }

  [[noreturn]] static void malformed() {
    throw Error(ErrorKind::unsupported, "a peer's message is malformed; is it another build?");
  }

 private:
  std::string_view rest_;
};

}  // namespace shardproof::detail
