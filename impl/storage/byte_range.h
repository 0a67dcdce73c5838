// A range of bytes in a file or in memory, with bounds-checked reads. Parsers read through it, so
// that a damaged offset cannot lead them outside their record.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "base/errors.h"
#include "storage/file_system.h"

namespace shardproof::detail {

// Copies and parts share ownership of the file or string. An access outside the range throws Error
// (corrupt).
class ByteRange {
 public:
  explicit ByteRange(std::shared_ptr<const InputFile> file)
      : file_(file.get()), size_(file->size()), owner_(std::move(file)) {}
  explicit ByteRange(std::shared_ptr<const std::string> bytes)
      : memory_(bytes->data()), size_(std::ssize(*bytes)), owner_(std::move(bytes)) {}
  // This range does not own its bytes, so they must outlive it.
  explicit ByteRange(std::string_view bytes) : memory_(bytes.data()), size_(std::ssize(bytes)) {}

  int64_t size() const { return size_; }

  bool contains(int64_t offset, int64_t bytes) const {
    return offset >= 0 && bytes >= 0 && offset <= size_ && bytes <= size_ - offset;
  }

  ByteRange part(int64_t offset, int64_t bytes) const {
    require(offset, bytes);
    ByteRange result = *this;
    result.start_ += offset;
    result.size_ = bytes;
    return result;
  }

  void read(int64_t offset, void* out, int64_t bytes) const {
    require(offset, bytes);
    if (bytes == 0) return;
    if (file_) return file_->read(start_ + offset, out, bytes);
    std::memcpy(out, memory_ + start_ + offset, bytes);
  }

  std::string read(int64_t offset, int64_t bytes) const {
    require(offset, bytes);
    std::string result(bytes, '\0');
    read(offset, result.data(), bytes);
    return result;
  }

  // Returns a range with the same bytes in memory, reading them if they are in a file.
  ByteRange loaded() const {
    return file_ ? ByteRange(std::make_shared<std::string>(read(0, size_))) : *this;
  }

  // The range must be in memory.
  std::string_view view() const { return {memory_ + start_, static_cast<size_t>(size_)}; }

 private:
  void require(int64_t offset, int64_t bytes) const {
    if (!contains(offset, bytes)) throw_corrupt("the record's structure points outside the record");
  }

  const InputFile* file_ = nullptr;
  const char* memory_ = nullptr;
  int64_t start_ = 0;
  int64_t size_;
  std::shared_ptr<const void> owner_;
};

}  // namespace shardproof::detail
