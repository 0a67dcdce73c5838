// Reads a checkpoint's records, the stretches of its data files that each hold a tensor's chunk or
// a non-tensor item. It checks them against the index and their checksums. Its errors name the file
// and the key.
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

// The index must outlive this object, which must outlive the TensorReaders that it returns. It is
// not thread-safe.
class RecordReader {
 public:
  struct Request {
    Region from;  // A region of the saved state, whose tensor has passed `check_stored`.
    View to;      // A view of the same size, in any dtype that the copy function converts to.
  };

  RecordReader(Folder folder, const Index& index, Copier::Copy copy = copy_resolved_on_host)
      : folder_(std::move(folder)), index_(index), copier_(std::move(copy)) {}

  // Reads a non-tensor item. Any tensors inside it are described, but their data is not read.
  StoredValue read_object(const Item& item);

  // Returns the record of a non-tensor item, which is an archive as torch.save writes it.
  ByteRange open_object(const Item& item);

  // The boxes given to these readers count from the first element of the chunk or shard.
  TensorReader open_chunk(const Item& item, const Chunk& chunk);
  TensorReader open_shard(const SavedState& saved, int tensor, int shard);

  // Carries out the requests. It reads each record once, in the order in which they are stored.
  void read(const SavedState& saved, std::vector<Request> requests);

  // Reads and checks every byte of one of the item's records, and calls `on_read` with the size of
  // each part that it has read. Returns whether all the bytes had a checksum.
  bool verify(const Item& item, const Box& box, const Location& location,
              const std::function<void(int64_t)>& on_read);

 private:
  struct Stored {
    StoredTensor tensor;
    EntryReader storage;
    std::optional<ZipReader> zip;  // Absent if the record is just the tensor's bytes.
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
  int file_number_ = -1;                             // The one data file that is open.
  std::optional<ByteRange> file_;
  // A window of that file in memory, so that neighbouring small records take a single read. The
  // wanted ones end at `read_ahead_to_`.
  std::optional<ByteRange> window_;
  std::shared_ptr<std::string> window_memory_;
  int64_t window_start_ = 0;
  int64_t read_ahead_to_ = 0;
  // Parsed safetensors headers, by file and offset, and then by key.
  std::map<std::pair<int, int64_t>, std::map<std::string, Safetensor>> headers_;
};

}  // namespace shardproof::detail
