// Reads an uncompressed zip archive that lies somewhere in a file. Damage is thrown as
// Error (corrupt).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/file_system.h"

namespace shardproof::detail {

// The bytes of one archive: a range of a file, or of memory. Either must outlive it.
class ByteRange {
 public:
  ByteRange(const InputFile& file, int64_t start, int64_t size)
      : file_(&file), start_(start), size_(size) {}
  explicit ByteRange(std::string_view bytes) : memory_(bytes.data()), size_(std::ssize(bytes)) {}

  int64_t size() const { return size_; }
  void require(int64_t offset, int64_t bytes) const;
  void read(int64_t offset, void* out, int64_t bytes) const;
  std::string read(int64_t offset, int64_t bytes) const;

 private:
  const InputFile* file_ = nullptr;
  const char* memory_ = nullptr;
  int64_t start_ = 0;
  int64_t size_;
};

// Reads parts of one entry, and checks the checksum of the whole. Each byte is read once if the
// parts come in rising order.
class EntryReader {
 public:
  EntryReader(ByteRange archive, std::string name, int64_t start, int64_t size, uint32_t crc);

  int64_t size() const { return size_; }

  // What it reads is unchecked until `finish` has returned.
  void read(int64_t offset, void* out, int64_t bytes);

  // Reads what was left out, unless the entry has no checksum.
  void finish();

  void skip_checksum() { expected_ = 0; }

 private:
  void check_up_to(int64_t offset);

  ByteRange archive_;
  std::string name_;
  int64_t start_;
  int64_t size_;
  uint32_t expected_;  // 0: none.
  uint32_t crc_ = 0;
  int64_t checked_ = 0;
};

// Entries are named without the archive's one top folder.
class ZipReader {
 public:
  explicit ZipReader(ByteRange archive);

  bool contains(std::string_view name) const { return find(name) != nullptr; }

  // Throws Error (unsupported) if the entry is deflated.
  EntryReader open(std::string_view name) const;

  // A whole entry of at most `limit` bytes, checked.
  std::string read(std::string_view name, int64_t limit) const;

 private:
  struct Entry {
    std::string name;
    int64_t header;
    int64_t size;
    uint32_t crc;
    int method;
  };

  const Entry* find(std::string_view name) const;

  ByteRange archive_;
  std::vector<Entry> entries_;  // By name.
};

}  // namespace shardproof::detail
