// A checkpoint's folder on a FileSystem, and checks on the names of the files in it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "storage/file_system.h"

namespace shardproof::detail {

// The file system must outlive the folder and its copies.
class Folder {
 public:
  Folder(FileSystem& files, std::filesystem::path path) : files_(files), path_(std::move(path)) {}

  FileSystem& files() const { return files_; }
  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Removes a file that no index refers to, and ignores a failure to do so.
  void try_remove(std::string_view name) const;

 private:
  FileSystem& files_;
  std::filesystem::path path_;
};

// Throws Error (corrupt) if the name, which was read from an index, could lead outside the folder.
void check_file_name(std::string_view name);

// Whether the whole name matches the pattern, in which '#' stands for one or more decimal digits.
bool matches_pattern(std::string_view name, std::string_view pattern);

}  // namespace shardproof::detail
