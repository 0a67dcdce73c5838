// A checkpoint's folder, on some file system.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "format/file_system.h"

namespace shardproof::detail {

inline constexpr std::string_view kIndexName = ".metadata";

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

// Of ours, in hexadecimal digits.
inline constexpr size_t kSaveNameLength = 16;

// PyTorch numbers a rank's files where we put the name of the save.
inline bool is_pytorch_data_file(std::string_view name) {
  return matches(name, "__#_#.distcp") && name.rfind('.') - name.rfind('_') <= kSaveNameLength;
}

// What PyTorch writes in place of `.metadata` when it saves without collectives.
inline bool is_rank_index(std::string_view name) {
  return matches(name, "__#.metadata");
}

}  // namespace shardproof::detail
