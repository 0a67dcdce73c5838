// Every file access of a checkpoint, as an interface, so that a test can fail or lose any of them.
// Failures are thrown as Error (io).
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace shardproof::detail {

class InputFile {
 public:
  virtual ~InputFile() = default;

  virtual int64_t size() const = 0;

  // Reads exactly that many bytes.
  virtual void read(int64_t offset, void* out, int64_t bytes) const = 0;
};

class OutputFile {
 public:
  virtual ~OutputFile() = default;

  // Unbuffered: each call reaches the operating system.
  virtual void append(std::string_view bytes) = 0;

  // Makes the contents durable, but not the file's name.
  virtual void sync_and_close() = 0;
};

class FileSystem {
 public:
  using FilePath = std::filesystem::path;

  virtual ~FileSystem() = default;

  // Null if there is no such regular file.
  virtual std::unique_ptr<InputFile> open(const FilePath& path) = 0;

  // The file must not exist yet.
  virtual std::unique_ptr<OutputFile> create(const FilePath& path) = 0;

  // Atomically replaces `to`.
  virtual void rename(const FilePath& from, const FilePath& to) = 0;

  virtual void remove(const FilePath& path) = 0;

  // The names in a folder; none if it does not exist.
  virtual std::vector<std::string> list(const FilePath& folder) = 0;

  // Durably creates the folder and its parents, where they are missing.
  virtual void create_folder(const FilePath& folder) = 0;

  // Makes the names in the folder durable.
  virtual void sync_folder(const FilePath& folder) = 0;

  // Holds a lock on that path, in an existing folder, for as long as the result lives. Throws at
  // once if another process holds it; this process may hold it many times. Null if the file system
  // has no locks, as Lustre has none unless it is mounted with them.
  virtual std::shared_ptr<void> lock(const FilePath& path) = 0;
};

// The operating system's. Safe to use from any thread.
FileSystem& native_file_system();

}  // namespace shardproof::detail
