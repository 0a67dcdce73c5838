// A folder in memory, to which a recorded run's changes are applied one by one.
#pragma once

#include "faults/power_cut_model.h"
#include "resume/folder_timeline.h"

namespace harness::resume {

class ReplayedFolder : public PowerCutModel {
 public:
  void apply(const Change& change);

  // Returns what the interruption would leave now, by path.
  std::map<std::string, FolderEntry> entries(Interruption interruption) const;

  // Returns how many of the file's edits have been applied.
  size_t edits_of(int file) const;

 private:
  std::string identity_at(const std::filesystem::path& path) const override;
  Identities entries_in(const std::filesystem::path& folder) const override;
  void keep_contents(const std::filesystem::path& path, const std::string& id) override;
  void keep_name(const std::string& folder, const std::string& name,
                 const std::string& id) override;
  void forget_names(const std::string& folder) override { synced_names_.erase(folder); }
  Identities kept_names(const std::string& folder) const override;
  bool was_ever_named(const std::string& id) const override { return named_.contains(id); }

  // Gives the name to `id`, or removes it if `id` is empty.
  void name(const std::filesystem::path& path, const std::string& id);

  int folders_ = 0;
  std::map<std::string, Identities> names_, synced_names_;  // By the folder's identity.
  std::map<std::string, size_t> edits_, synced_edits_;      // By the file's identity.
  std::set<std::string> named_;
};

}  // namespace harness::resume
