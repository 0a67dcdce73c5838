// A file system in memory that knows what has been synced, and lets a test watch, fail or hold up
// any call.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "storage/file_system.h"

namespace shardproof {

class SimulatedDisk final : public detail::FileSystem {
 public:
  struct Call {
    // "read", or a change: "create", "append", "sync", "rename", "remove", "create_folder",
    // "sync_folder".
    std::string_view name;
    std::string path;
    int64_t offset = 0;  // Only a read has an offset and a size.
    int64_t bytes = 0;
  };

  // Files' contents by their paths.
  using Image = std::map<std::string, std::string>;

  // All of the image is durable.
  explicit SimulatedDisk(const Image& image = {});

  // The files of a real folder, as if they were in `as`.
  static Image image_of(const FilePath& folder, const FilePath& as);

  Image image() const;

  // What a power cut could leave: each unsynced change of a name may have lasted or not, whatever
  // the others did, and unsynced contents are lost.
  std::vector<Image> images_after_power_cut() const;

  // Runs before each call, on the caller's thread. Set it while no call is running.
  std::function<void(const Call&)> before = [](const Call&) {};

  std::unique_ptr<detail::InputFile> open(const FilePath& path) override;
  std::unique_ptr<detail::OutputFile> create(const FilePath& path) override;
  void rename(const FilePath& from, const FilePath& to) override;
  void remove(const FilePath& path) override;
  std::vector<std::string> list(const FilePath& folder) override;
  void create_folder(const FilePath& folder) override;
  void sync_folder(const FilePath& folder) override;

  // If false, it acts as a file system without locks. All its users are in one process, so a lock
  // never keeps anyone out.
  bool has_locks = true;
  std::shared_ptr<void> lock(const FilePath& /*path*/) override {
    return has_locks ? std::make_shared<char>() : nullptr;
  }

 private:
  struct Contents {
    std::string bytes;
    size_t synced = 0;
  };
  class File;

  // Files by their paths. The same type describes one atomic change, in which null removes a name.
  using Names = std::map<std::string, std::shared_ptr<Contents>>;

  static void apply(const Names& change, Names& names);
  void change(const Names& change);

  mutable std::mutex mutex_;
  Names names_;
  Names durable_;
  std::vector<Names> unsynced_;
};

}  // namespace shardproof
