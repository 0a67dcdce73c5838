// Opens a checkpoint's records, and checks them against the index and their checksums. Its errors
// name the file and the key.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "checkpoint/saved_state.h"
#include "checkpoint/tensor_reader.h"
#include "formats/safetensors/safetensors.h"
#include "storage/folder.h"

namespace shardproof::detail {

// The index must outlive it, and it must outlive the readers that it returns.
class RecordReader {
 public:
  struct Request {
    Region from;  // In the saved state; its tensor has passed `check_stored`.
    View to;      // Of that size, and any dtype that `copy` converts to.
  };

  RecordReader(Folder folder, const Index& index, Copier::Copy copy = copy_resolved_on_host)
      : folder_(std::move(folder)), index_(index), copier_(std::move(copy)) {}

  StoredValue read_object(const Item& item);

  // Gives a non-tensor item to `visit` as it is pickled.
  void visit_object(const Item& item, const std::function<void(Pickle&)>& visit);

  // A reader's boxes count from the first element of the chunk or shard.
  TensorReader open_chunk(const Item& item, const Chunk& chunk);
  TensorReader open_shard(const SavedState& saved, int tensor, int shard);

  // Reads each record once, in file order.
  void read(const SavedState& saved, std::vector<Request> requests);

  // Checks that the record's file is there and is long enough, without reading it.
  void check_presence(const Item& item, const Location& location);

  // Checks one of the item's records and every byte in it, and tells `on_read` how many it has got
  // through. Returns whether there was a checksum to compare them with.
  bool verify(const Item& item, const Box& box, const Location& location,
              const std::function<void(int64_t)>& on_read);

 private:
  struct Stored {
    StoredTensor tensor;
    EntryReader storage;
    std::optional<ZipReader> zip;  // Absent where the record is the storage.
  };

  std::string name_of(const Item& item, const Location& location);
  const ByteRange& file_holding(const Location& location);
  void read_window(const Location& first);
  ByteRange open(const Location& location);
  StoredTensor tensor_in(const ZipReader& zip);
  Stored find_tensor(const Item& item, const Box& box, const Location& location);
  Stored find_safetensor(const Item& item, const Box& box, const Location& location);

  Folder folder_;
  const Index& index_;
  Copier copier_;
  std::unordered_map<std::string, StoredTensor> tensors_by_pickle_;
  std::unordered_map<int, std::string> file_paths_;  // For messages.
  int file_number_ = -1;
  std::optional<ByteRange> file_;
  // Small records of that file, read together. Those that are wanted go on up to `read_ahead_to_`.
  std::optional<ByteRange> window_;
  std::shared_ptr<std::string> window_memory_;
  int64_t window_start_ = 0;
  int64_t read_ahead_to_ = 0;
  // What the safetensors header at a file and an offset says, by key.
  std::map<std::pair<int, int64_t>, std::map<std::string, Safetensor>> headers_;
};

}  // namespace shardproof::detail
