// Simulating a power cut in a folder on disk, by recording everything that has been synced in it.
#pragma once

#include "faults/power_cut_model.h"

namespace harness {

// The journal is stored on disk beside the folder, so the supervisor and all wardens share it by
// constructing a SyncJournal for the same folder. A file lock orders their updates. Methods throw
// std::system_error.
class SyncJournal : public PowerCutModel {
 public:
  // Opens the journal of `folder`, and creates it if need be. The folder must have been empty when
  // its journal was created.
  explicit SyncJournal(const std::filesystem::path& folder);

  // Returns the folder in which the journal is stored.
  const std::filesystem::path& place() const { return journal_folder_; }

  // Record a sync of one file or folder, a sync of everything, or a write to a file that was opened
  // with O_SYNC or O_DSYNC. Call them before the system call proceeds. After `cut` they do nothing.
  void note_sync(const std::filesystem::path& path);
  void note_sync_of_all();
  void note_synchronous_file(const std::filesystem::path& path);

  // Marks the power as cut, for all processes that share the journal.
  void cut() const;
  bool is_cut() const;

  // Replaces the folder with what has survived the power cut, and starts a new journal in which all
  // of that is synced. The ranks must be gone. Returns what each affected file has lost, in
  // words and in the order of the paths.
  std::vector<std::string> restore(Names names);

 private:
  std::string identity_at(const std::filesystem::path& path) const override;
  Identities entries_in(const std::filesystem::path& folder) const override;
  void keep_contents(const std::filesystem::path& path, const std::string& id) override;
  void keep_name(const std::string& folder, const std::string& name,
                 const std::string& id) override;
  void forget_names(const std::string& folder) override;
  Identities kept_names(const std::string& folder) const override;
  bool was_ever_named(const std::string& id) const override;

  // Converts a path within the folder to the form that the model takes.
  std::filesystem::path relative(const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  std::filesystem::path journal_folder_;
};

}  // namespace harness
