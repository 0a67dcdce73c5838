// Reads a zip archive that lies somewhere in a file. Damage is thrown as Error (corrupt).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/byte_range.h"

namespace shardproof::detail {

// Reads parts of one entry, and verifies the checksum of the whole entry. Each byte is read only
// once if the parts are asked for in rising order.
class EntryReader {
 public:
  // A `crc` of 0 means that there is none.
  EntryReader(ByteRange contents, std::string name, uint32_t crc)
      : contents_(std::move(contents)), name_(std::move(name)), expected_(crc) {}

  int64_t size() const { return contents_.size(); }
  bool has_checksum() const { return expected_ != 0; }

  // Whether bytes before `end` may stay unread. They may not if the checksum still needs them.
  bool can_skip(int64_t end) const { return !has_checksum() || end <= checked_; }

  // The bytes are not verified until `finish` has returned.
  void read(int64_t offset, void* out, int64_t bytes);

  // Reads the bytes that were left out, and compares the checksum. Does nothing if there is none.
  void finish();

  void skip_checksum() { expected_ = 0; }

 private:
  void check_up_to(int64_t offset);

  ByteRange contents_;
  std::string name_;
  uint32_t expected_;
  uint32_t crc_ = 0;
  int64_t checked_ = 0;
};

// All of an archive's entries are in one top folder. The names used here leave that folder out.
class ZipReader {
 public:
  explicit ZipReader(ByteRange archive);

  bool contains(std::string_view name) const { return find(name) != nullptr; }

  // Returns the entries' names in the order in which they are stored.
  std::vector<std::string> names() const;

  // The size of an entry's contents, which are not read.
  int64_t size_of(std::string_view name) const { return require(name).size; }

  // A deflated entry is inflated in memory.
  EntryReader open(std::string_view name) const;

  // Reads a whole entry and verifies its checksum. Throws if it has more than `limit` bytes.
  std::string read(std::string_view name, int64_t limit) const;

  // Checks that the fields which the format stores twice agree. This reader needs only one copy of
  // each, but others, such as PyTorch's, rely on some of the second copies.
  void check_consistency() const;

 private:
  struct Entry {
    std::string_view folder;  // With its slash.
    std::string_view name;
    int64_t header;  // The offset of its local header.
    int64_t size;
    int64_t stored_size;
    uint32_t crc;
    int method;
    int flags;
    int disk;
    bool is_marked_as_folder;
  };

  const Entry* find(std::string_view name) const;
  const Entry& require(std::string_view name) const;
  void check_entry(const Entry& entry) const;
  void check_end() const;

  ByteRange archive_;  // Without its comment.
  int64_t comment_size_ = 0;
  int64_t directory_offset_;
  int64_t directory_size_;
  // It is kept in memory, since the entries' names point into it.
  ByteRange directory_{std::string_view()};
  std::vector<Entry> entries_;  // Sorted by name.
};

}  // namespace shardproof::detail
