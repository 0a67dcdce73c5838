// The files of a checkpoint's folder, and the order in which a save makes them count.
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
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Throws Error: `not_found`, or `unsupported` for a kind of checkpoint that has no single index.
  std::string read_index() const;

  // Creates the folder, and returns a name for the save that no other has.
  std::string begin_save() const;

  // Switches the folder to that save, whose data files must all be synced, and then removes those
  // of earlier saves. If it throws, the folder holds the old checkpoint or the new one.
  void commit(const std::string& save, std::string_view index) const;

  // Removes a file that no index refers to, if it can.
  void discard(std::string_view name) const;

 private:
  void remove_superseded(const std::string& save) const;

  FileSystem& files_;
  std::filesystem::path path_;
};

std::string data_file_name(const std::string& save, int rank);

}  // namespace shardproof::detail
