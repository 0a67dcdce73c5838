// The index of a distributed checkpoint (DCP), the file `.metadata`, as plain structs.
//
// The index lists items, each a tensor or another value under a flat key. A tensor is stored as
// chunks. The bytes of a chunk, or of a non-tensor item, are a record in one of the data files.
// docs/checkpoint-format.md describes the format. Checkpoints in the other formats are described by
// the same structs once they are read.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layout/box.h"
#include "layout/dtype.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {

enum class CheckpointFormat {
  dcp,           // One `.metadata`.
  dcp_per_rank,  // An index for each rank.
  safetensors,   // Only the files' headers, as in a Hugging Face model.
};

// How a record's bytes are stored.
enum class Encoding {
  // A zip archive as torch.save writes it. PyTorch's index marks its safetensors records no
  // differently, so the reader must tell the two apart.
  zip,
  zstd,  // Such an archive, compressed with zstd.
  raw,   // A tensor's row-major bytes.
};

// Where a record is.
struct Location {
  int file = -1;  // A position in Index::files; negative if the index gives no location.
  int64_t offset = 0;
  int64_t length = 0;
  Encoding encoding = Encoding::zip;
};

struct Chunk {
  Box box;
  Location location;
};

// An entry of the index: a tensor, or any other value, which is stored as a single record.
struct Item {
  std::string key;
  // The keys and list positions that `key` was joined from. It is left empty when an index with an
  // exact tree is read.
  Path path;
  Dtype dtype = nullptr;  // Null if the item is not a tensor.
  Shape shape;
  std::vector<Chunk> chunks;  // Each has at least one element, and lies inside the tensor.
  Location location;          // The record of an item that is not a tensor.
  // The records that no load reads: those of empty chunks, and other ranks' copies.
  std::vector<Chunk> unused_chunks;
  // Why the item cannot be read. If this is set, only `key` and `path` are meaningful.
  std::optional<Error> error;
};

// Calls `visit(box, location)` for each record of an item. A non-tensor's box has no dimensions.
template <class SomeItem, class Visit>
void for_each_record(SomeItem& item, const Visit& visit) {
  if (!item.dtype) visit(Box{}, item.location);
  for (auto& chunk : item.chunks) visit(chunk.box, chunk.location);
  for (auto& chunk : item.unused_chunks) visit(chunk.box, chunk.location);
}

// Identifies a tensor in a checkpoint. For a tensor item, `tensor` is 0. In any other item it
// numbers the distinct tensors that the item's value holds.
struct TensorAddress {
  int item;
  int tensor;

  auto operator<=>(const TensorAddress&) const = default;
};

// What flat keys lose: integer keys, empty dicts, tuples and ties. Only our own indexes have it.
struct ExactTree {
  TreeSpec skeleton;  // The containers above the items, with item numbers as leaves.
  // Each is a group of addresses that are one tied tensor.
  std::vector<std::vector<TensorAddress>> ties;
  // If some leaves were kept per rank (plan/per_rank.h), the number of ranks that saved. Else 0.
  int64_t per_rank = 0;
};

struct Index {
  std::vector<std::string> files;  // The data files, relative to the folder and inside it.
  std::vector<Item> items;
  std::optional<ExactTree> exact;  // Absent where PyTorch wrote the checkpoint.
  CheckpointFormat format = CheckpointFormat::dcp;
};

// The field of the pickled index that holds the exact tree.
inline constexpr std::string_view kExactTreeField = "shardproof";
inline constexpr int kExactTreeVersion = 1;

// An index with that field ends in these characters and the CRC32 of the pickle before them.
inline constexpr std::string_view kTrailerMagic = "SPCK";
inline constexpr size_t kTrailerBytes = 8;

// Throws Error (unsupported) if a release with that kExactTreeVersion is newer than this one.
void check_format_version(int64_t version);

// Takes the bytes of an index, a part at a time.
using IndexSink = std::function<void(std::string_view)>;
// Calls its argument for each item of an index in order, complete with its chunks or location.
using ForEachItem = std::function<void(const std::function<void(const Item&)>&)>;

// Where the chunk table (formats/dcp/chunk_table.h) has the chunks: in its directory, which every
// rank of a load gets, or in lists that are read one by one.
enum class ChunksIn { directory, lists };

// Writes an index of any size, keeping one item at a time. `head` need have no chunks and
// locations, but must have an exact tree. `for_each_item` is called kIndexPasses times.
inline constexpr int kIndexPasses = 3;
void write_index(const Index& head, const ForEachItem& for_each_item, ChunksIn chunks_in,
                 const IndexSink& sink);

// Returns the bytes of an index that is in memory. Without an exact tree, it is as PyTorch's.
std::string encode(const Index& index, ChunksIn chunks_in = ChunksIn::directory);

// Throws Error: `corrupt`, or `unsupported` for a newer version. A problem that affects only one
// item is not thrown, but stored as that item's `error`.
Index decode_index(std::string_view bytes);

}  // namespace shardproof::detail
