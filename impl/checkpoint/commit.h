// Makes a save atomic. Its data files have names of their own, so they can be written beside the
// old checkpoint, and one rename of the index then switches the folder over.
// docs/checkpoint-format.md lists the steps.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "formats/dcp/index.h"
#include "storage/folder.h"

namespace shardproof::detail {

// Returns a random name, which keeps a save's files apart from those of every other save.
std::string new_save_name();

struct DataFile {
  std::string name;
  int64_t size;  // 0 if its rank had nothing to write, and made no file.
};

// A save in progress. Every rank has one, with the same name, but only the committing rank calls
// `begin` and `commit`.
//
// While it lives, no other save of this process removes its files as leftovers. Other processes are
// kept out by the lock that `begin` takes.
class Transaction {
 public:
  Transaction(Folder folder, std::string name);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  const Folder& folder() const { return folder_; }
  // The name of the file that this global rank writes.
  std::string data_file(int rank) const;

  // Creates and locks the folder, and makes room by removing what failed saves have left. Throws
  // Error (io) if another job is saving there.
  void begin();

  // Switches the folder to this save, whose data files must all be synced, removes those of earlier
  // saves, and unlocks it. If it throws, the folder holds the old checkpoint or the new one.
  using WriteIndex = std::function<void(const IndexSink&)>;
  void commit(const std::vector<DataFile>& data, const WriteIndex& write_index);

 private:
  void check_data_files(const std::vector<DataFile>& data) const;
  void write_temporary_index(const WriteIndex& write_index, const std::string& temporary) const;

  // Null where the file system has no locks. The files of any other save may then belong to a
  // running job, so only the checkpoint that this one replaces is removed.
  std::shared_ptr<void> lock_;
  Folder folder_;
  std::string name_;
};

}  // namespace shardproof::detail
