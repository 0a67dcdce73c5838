// The interface through which the library makes every file access, so that a test can make any call
// fail, or lose the data that was not synced. Failures are thrown as Error (io).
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

  // Reads exactly `bytes` bytes, or throws.
  virtual void read(int64_t offset, void* out, int64_t bytes) const = 0;
};

class OutputFile {
 public:
  virtual ~OutputFile() = default;

  // There is no buffer: each call reaches the operating system.
  virtual void append(std::string_view bytes) = 0;

  // Makes the contents durable. The file's name is durable only once its folder is synced.
  virtual void sync_and_close() = 0;
};

class FileSystem {
 public:
  using FilePath = std::filesystem::path;

  virtual ~FileSystem() = default;

  // Opens a file for reading. Returns null if the path names no regular file.
  virtual std::unique_ptr<InputFile> open(const FilePath& path) = 0;

  // Creates a file, which must not exist yet.
  virtual std::unique_ptr<OutputFile> create(const FilePath& path) = 0;

  // Atomically replaces `to`.
  virtual void rename(const FilePath& from, const FilePath& to) = 0;

  // Does nothing if there is no such file.
  virtual void remove(const FilePath& path) = 0;

  // Returns the names in a folder, or none if it does not exist.
  virtual std::vector<std::string> list(const FilePath& folder) = 0;

  // Durably creates the folder and its parents, where they are missing.
  virtual void create_folder(const FilePath& folder) = 0;

  // Makes the names in the folder durable.
  virtual void sync_folder(const FilePath& folder) = 0;

  // Locks the path, whose folder must exist, for as long as the result lives. Throws at once if
  // another process holds the lock; this process may hold it many times. Returns null if the file
  // system has no locks, as is the case on Lustre unless it is mounted with them.
  virtual std::shared_ptr<void> lock(const FilePath& path) = 0;
};

// The real file system. It is safe to use from any thread.
FileSystem& native_file_system();

}  // namespace shardproof::detail
