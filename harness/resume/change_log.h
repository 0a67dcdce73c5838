// The record of everything that a run did to {out}, from which the folder can be rebuilt as it
// stood at any moment. The changes are in memory, and the written bytes are in one file.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "protocol/descriptor.h"

namespace harness::resume {

// Who made a change, and when.
struct ChangeOrigin {
  pid_t process = 0;
  int rank = 0;
  int step = 0;                // How many steps the rank had taken.
  bool is_background = false;  // The caller was not the thread that trains.
};

// One successful file call, or a run of writes of which each continues the last.
struct Change {
  enum class Kind {
    create,
    make_folder,
    symlink,
    link,
    rename,
    exchange,
    remove,
    resize,
    write,
    sync,
    sync_all
  };

  Kind kind = Kind::write;
  std::string path;
  std::string source;  // The old name for a rename or an exchange, or a symbolic link's target.
  int file = -1;       // Numbers the file that is created, linked, resized or written.
  ChangeOrigin origin;

  uint64_t offset = 0;  // Where a write starts, or the size after a resize.
  uint64_t length = 0;
  bool is_synchronous = false;  // The write is durable when it returns.

  // These are set by ChangeLog.
  uint64_t stored_at = 0;
  uint64_t calls = 1;
  std::vector<uint64_t>
      call_ends;  // Where the calls ended, from `offset`; thinned if they are many.
  timespec time{};

  bool edits_file() const { return kind == Kind::resize || kind == Kind::write; }
};

// The contents of a file after its first `edits` edits, and the first `torn` bytes of the next.
struct FileVersion {
  int file = -1;
  size_t edits = 0;
  uint64_t torn = 0;

  bool operator==(const FileVersion&) const = default;
};

// Methods throw std::system_error.
class ChangeLog {
 public:
  static constexpr size_t kMostChanges = 200'000;
  static constexpr size_t kMostFiles = 10'000;

  explicit ChangeLog(const std::filesystem::path& data_file);

  // Returns the number of a new, empty file. These two throw UsageError past the limits above.
  int add_file();
  // For a write, `data` is a descriptor of the file, from which the written range is copied.
  void add(Change change, int data = -1);

  const std::vector<Change>& changes() const { return changes_; }
  std::vector<Change>& changes() { return changes_; }
  int file_count() const { return static_cast<int>(edits_.size()); }

  // Returns the positions in `changes` of the file's edits.
  const std::vector<size_t>& edits_of(int file) const { return edits_[file]; }
  FileVersion latest(int file) const { return {file, edits_[file].size()}; }

  uint64_t size_of(const FileVersion& version) const;

  // Fills `bytes` from `offset` on. What lies past the end reads as zeros.
  void read(const FileVersion& version, uint64_t offset, std::span<char> bytes) const;

  // Returns the first bytes of the version, which tell its format.
  std::string head_of(const FileVersion& version) const;

  void write_to(const FileVersion& version, int descriptor) const;

 private:
  bool extend_last_write(const Change& change);

  Descriptor data_;
  uint64_t stored_bytes_ = 0;
  std::vector<Change> changes_;
  std::vector<std::vector<size_t>> edits_;
  std::vector<std::vector<uint64_t>> sizes_;  // By file, its size after each edit.
};

}  // namespace harness::resume
