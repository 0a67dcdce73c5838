// Reads a checkpoint's records through bounded buffers, and checks them against the index and their
// checksums. Its errors name the file and the key.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "format/folder.h"
#include "format/saved_state.h"
#include "format/zip_reader.h"
#include "state/memory.h"

namespace shardproof::detail {

class RecordReader {
 public:
  struct Request {
    Region from;  // In the saved state; its tensor has passed `check_stored`.
    View to;      // Of that size, and any dtype that it converts to.
  };

  RecordReader(const Folder& folder, const Index& index) : folder_(folder), index_(index) {}

  StoredValue read_object(const Item& item);

  // Reads each record once, in file order. Without `verify`, it reads only what is asked for and so
  // cannot check checksums.
  void read(const SavedState& saved, std::vector<Request> requests, bool verify = true);

 private:
  template <class Action>
  auto naming_record(const Item& item, const Location& location, const Action& action);

  const InputFile& file_holding(const Location& location);
  ByteRange open(const Location& location, int64_t read_ahead_to);
  void read_shard(const SavedState& saved, std::span<const Request> requests, ByteRange record,
                  bool verify);

  const Folder& folder_;
  const Index& index_;
  int file_number_ = -1;
  std::unique_ptr<InputFile> file_;
  std::string window_;  // Small records of that file, read together.
  int64_t window_start_ = 0;
  Buffer scratch_;
};

}  // namespace shardproof::detail
