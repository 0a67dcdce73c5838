// Reads a checkpoint's records, the stretches of its data files that each hold a tensor's chunk or
// a non-tensor item. It checks them against the index and their checksums. Its errors name the file
// and the key.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "checkpoint/saved_state.h"
#include "checkpoint/tensor_reader.h"
#include "formats/safetensors/safetensors.h"
#include "storage/folder.h"

namespace shardproof::detail {

// Records up to this size are read whole, together with wanted ones that follow them directly.
inline constexpr int64_t kSmallRecordBytes = 64 << 10;
inline constexpr int64_t kReadAheadBytes = 256 << 10;  // Small enough to stay in the cache.

// It must outlive the TensorReaders that it returns, and is not thread-safe.
class RecordReader {
 public:
  // `files` are those of the index.
  RecordReader(Folder folder, std::vector<std::string> files,
               Copier::Copy copy = copy_resolved_on_host)
      : folder_(std::move(folder)), files_(std::move(files)), copier_(std::move(copy)) {}

  int file_count() const { return static_cast<int>(files_.size()); }

  // Reads a non-tensor item. Any tensors inside it are described, but their data is not read.
  StoredValue read_object(const Item& item);

  // Returns the record of a non-tensor item, which is an archive as torch.save writes it.
  ByteRange open_object(const Item& item);

  // The boxes given to these readers count from the first element of the chunk or shard.
  TensorReader open_chunk(const Item& item, const Chunk& chunk);
  TensorReader open_shard(const SavedState& saved, int tensor, int shard);

  // Says that the records which are wanted next, in one file, end at that offset.
  void read_ahead_to(int64_t offset) { read_ahead_to_ = offset; }

  // Returns the bytes of a small record that is not compressed. They last until the next call.
  std::string_view small_record(std::string_view key, const Location& location);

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

  std::string name_of(std::string_view key, const Location& location);
  bool is_in_window(const Location& location) const;
  const ByteRange& file_holding(const Location& location);
  void read_window(const Location& first);
  ByteRange open(const Location& location);
  StoredTensor tensor_in(const ZipReader& zip);
  Stored find_tensor(const Item& item, const Box& box, const Location& location);
  Stored find_safetensor(const Item& item, const Box& box, const Location& location);

  Folder folder_;
  std::vector<std::string> files_;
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
