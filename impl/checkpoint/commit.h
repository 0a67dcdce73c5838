// The names of a save's files, and the order in which it makes them count and removes older ones.
#pragma once

#include <string>

#include "formats/dcp/index.h"
#include "storage/folder.h"

namespace shardproof::detail {

// A name that no other save has.
std::string new_save_name();

// A save in progress. While it lives, no other save of this process takes its files for debris.
// Other processes are kept out by a lock on the folder, which only the committing rank takes.
class Transaction {
 public:
  Transaction(Folder folder, std::string name);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  const Folder& folder() const { return folder_; }
  std::string data_file(int rank) const;

  // Creates and locks the folder, and makes room by removing what failed saves have left. Throws
  // Error (io) if another job is saving there.
  void begin();

  // Switches the folder to this save, whose data files must all be synced, removes those of earlier
  // saves, and unlocks it. If it throws, the folder holds the old checkpoint or the new one.
  void commit(const Index& index);

 private:
  void check_data_files(const Index& index) const;
  void write_draft(const Index& index, const std::string& draft) const;

  // Null where the file system has no locks. Any save's files may then be those of a running job,
  // so only the checkpoint that this one replaces is removed.
  std::shared_ptr<void> lock_;
  Folder folder_;
  std::string name_;
};

}  // namespace shardproof::detail
