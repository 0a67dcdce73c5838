// The names of a save's files, and the order in which it makes them count and removes older ones.
#pragma once

#include <string>

#include "format/folder.h"
#include "format/index.h"

namespace shardproof::detail {

// A name that no other save has.
std::string new_save_name();

// A save in progress. While it lives, no other save of this process takes its files for debris.
class Transaction {
 public:
  Transaction(Folder folder, std::string name);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  const Folder& folder() const { return folder_; }
  std::string data_file(int rank) const;

  // Makes room by removing what failed saves have left.
  void clear_debris() const;

  // Switches the folder to this save, whose data files must all be synced, and then removes those
  // of earlier saves. If it throws, the folder holds the old checkpoint or the new one.
  void commit(const Index& index) const;

 private:
  void check_data_files(const Index& index) const;
  void write_draft(const Index& index, const std::string& draft) const;
  void remove_superseded() const;

  Folder folder_;
  std::string name_;
};

}  // namespace shardproof::detail
