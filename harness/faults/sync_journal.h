// What a power cut would leave of a folder: a record of all that has been synced in it.
//
// - A file's contents last as they were at its latest sync. Without one it is empty.
// - A folder's names last as they were at its latest sync. As on Linux's file systems, syncing a
//   new file or folder also makes its first name last, and those of the new folders above it.
// - Names that were not synced may last all the same, since a disk writes them when it likes.
#pragma once

#include <filesystem>
#include <set>

namespace harness {

// The record lies beside the folder, so that the wardens of all ranks and the supervisor share it.
// Methods throw std::system_error.
class SyncJournal {
 public:
  enum class Names { synced, all };
  static constexpr int kWaysToLoseNames = 2;

  // The folder must have been empty when the record began.
  explicit SyncJournal(const std::filesystem::path& folder);

  const std::filesystem::path& place() const { return place_; }

  // Call these before the sync happens. After `cut` they do nothing.
  void note_sync(const std::filesystem::path& path) const;
  void note_sync_of_all() const;
  void note_synchronous_file(const std::filesystem::path& path) const;  // Opened with O_SYNC.

  void cut() const;
  bool is_cut() const;

  // Once the ranks are gone: makes the folder what the disk holds, and begins the record anew.
  void restore(Names names) const;

 private:
  void record(const std::filesystem::path& path) const;
  void record_name(const std::filesystem::path& path) const;
  void restore_synced(const std::string& id, const std::filesystem::path& to,
                      std::set<std::string> above) const;
  void restore_contents(const std::string& id, const std::filesystem::path& to) const;

  std::filesystem::path folder_;
  std::filesystem::path place_;
};

}  // namespace harness
