// Simulating a power cut, by recording everything that has been synced in a folder. These rules
// decide what survives:
// - A file has the contents that it had at its latest sync, and is empty if it had none.
// - A folder has the names that it had at its latest sync. As on Linux's file systems, syncing a
//   new file or folder also makes its first name durable, and those of the new folders above it.
// - Names that were not synced may survive all the same, since a disk can write them at any time.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace harness {

// The journal is stored on disk beside the folder, so the supervisor and all wardens share it by
// constructing a SyncJournal for the same folder. A file lock orders their updates. Methods throw
// std::system_error.
class SyncJournal {
 public:
  // Which names survive a power cut: only the synced ones, or all. Both are possible on a real
  // disk.
  enum class Names { synced, all };
  static constexpr int kWaysToLoseNames = 2;

  // Opens the journal of `folder`, and creates it if need be. The folder must have been empty when
  // its journal was created.
  explicit SyncJournal(const std::filesystem::path& folder);

  // Returns the folder in which the journal is stored.
  const std::filesystem::path& place() const { return journal_folder_; }

  // Record a sync of one file or folder, a sync of everything, or a write to a file that was opened
  // with O_SYNC or O_DSYNC. Call them before the system call proceeds. After `cut` they do nothing.
  void note_sync(const std::filesystem::path& path) const;
  void note_sync_of_all() const;
  void note_synchronous_file(const std::filesystem::path& path) const;

  // Marks the power as cut, for all processes that share the journal.
  void cut() const;
  bool is_cut() const;

  // Replaces the folder with what has survived the power cut, and starts a new journal in which all
  // of that is synced. The ranks must be gone. Returns what each affected file has lost, in
  // words and in the order of the paths.
  std::vector<std::string> restore(Names names) const;

 private:
  void record(const std::filesystem::path& path) const;
  void record_name(const std::filesystem::path& path) const;
  void restore_synced(const std::string& id, const std::filesystem::path& to,
                      std::set<std::string> above) const;
  void restore_contents(const std::string& id, const std::filesystem::path& to) const;

  std::filesystem::path folder_;
  std::filesystem::path journal_folder_;
};

}  // namespace harness
