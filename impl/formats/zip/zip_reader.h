// Reads a zip archive that lies somewhere in a file. Damage is thrown as Error (corrupt).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/byte_range.h"

namespace shardproof::detail {

// Reads parts of one entry, and checks the checksum of the whole. Each byte is read once if the
// parts come in rising order.
class EntryReader {
 public:
  // A `crc` of 0 means that there is none.
  EntryReader(ByteRange contents, std::string name, uint32_t crc)
      : contents_(std::move(contents)), name_(std::move(name)), expected_(crc) {}

  int64_t size() const { return contents_.size(); }
  bool has_checksum() const { return expected_ != 0; }

  // Whether the bytes before `end` that no `read` asks for can stay unread.
  bool can_skip(int64_t end) const { return !has_checksum() || end <= checked_; }

  // What it reads is unchecked until `finish` has returned.
  void read(int64_t offset, void* out, int64_t bytes);

  // Reads what was left out, unless the entry has no checksum.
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

// Entries are named without the archive's one top folder.
class ZipReader {
 public:
  explicit ZipReader(ByteRange archive);

  bool contains(std::string_view name) const { return find(name) != nullptr; }

  // In the order of their bytes.
  std::vector<std::string> names() const;

  // A deflated entry is inflated in memory.
  EntryReader open(std::string_view name) const;

  // A whole entry of at most `limit` bytes, checked.
  std::string read(std::string_view name, int64_t limit) const;

  // Checks that the archive agrees with itself where it repeats itself. Reading needs none of that,
  // but other readers, such as PyTorch's, rely on some of it.
  void audit() const;

 private:
  struct Entry {
    std::string_view folder;  // With its slash.
    std::string_view name;
    int64_t header;
    int64_t size;
    int64_t stored_size;
    uint32_t crc;
    int method;
    int flags;
    int disk;
    bool is_marked_as_folder;
  };

  const Entry* find(std::string_view name) const;
  void audit_entry(const Entry& entry) const;
  void audit_end() const;

  ByteRange archive_;
  int64_t directory_offset_;
  int64_t directory_size_;
  ByteRange directory_{std::string_view()};  // In memory; it holds the entries' names.
  std::vector<Entry> entries_;               // By name.
};

}  // namespace shardproof::detail
