// The model of what a power cut leaves in a folder. These rules decide what survives:
// - A file has the contents that it had at its latest sync, and is empty if it had none.
// - A folder has the names that it had at its latest sync. As on Linux's file systems, syncing a
//   new file or folder also makes its first name durable, and those of the new folders above it.
// - Names that were not synced may survive all the same, since a disk can write them at any time.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace harness {

// Applies the rules. A subclass says what the folder holds now, and stores what has been synced:
// SyncJournal does so for a folder on disk, and `resume` for one that it has recorded.
//
// Paths are relative to the folder, which itself is "". An identity stays with a file when it is
// renamed. It starts with 'd' for a folder and 'f' for a file. For a symbolic link it is 'l' and
// the target.
class PowerCutModel {
 public:
  // Which names survive a power cut: only the synced ones, or all. Both are possible on a real
  // disk.
  enum class Names { synced, all };
  static constexpr int kWaysToLoseNames = 2;

  using Identities = std::map<std::string, std::string>;  // By name or by path.

  PowerCutModel() = default;
  PowerCutModel(const PowerCutModel&) = delete;
  PowerCutModel& operator=(const PowerCutModel&) = delete;
  virtual ~PowerCutModel() = default;

 protected:
  void apply_sync(const std::filesystem::path& path);
  void apply_sync_of_all();

  // Returns what a power cut would leave now, by path. Each file has its kept contents.
  Identities survivors(Names names) const;

 private:
  // The folder as it is now. The identity of a path that does not exist is empty.
  virtual std::string identity_at(const std::filesystem::path& path) const = 0;
  virtual Identities entries_in(const std::filesystem::path& folder) const = 0;

  // The store of what has been synced. `folder` is an identity here.
  virtual void keep_contents(const std::filesystem::path& path, const std::string& id) = 0;
  virtual void keep_name(const std::string& folder, const std::string& name,
                         const std::string& id) = 0;
  virtual void forget_names(const std::string& folder) = 0;
  virtual Identities kept_names(const std::string& folder) const = 0;
  virtual bool was_ever_named(const std::string& id) const = 0;

  void collect(Names names, const std::filesystem::path& folder, const std::string& id,
               std::set<std::string> above, Identities& found) const;
};

}  // namespace harness
