// A checkpoint's folder, on some file system.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "storage/file_system.h"

namespace shardproof::detail {

class Folder {
 public:
  Folder(FileSystem& files, std::filesystem::path path) : files_(files), path_(std::move(path)) {}

  FileSystem& files() const { return files_; }
  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Removes a file that no index refers to, if it can.
  void discard(std::string_view name) const;

 private:
  FileSystem& files_;
  std::filesystem::path path_;
};

// Throws Error (corrupt) unless the name, which comes from an index, stays inside a folder.
void check_file_name(std::string_view name);

// In the pattern, '#' stands for one or more decimal digits.
bool matches(std::string_view name, std::string_view pattern);

}  // namespace shardproof::detail
