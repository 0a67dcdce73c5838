// A checkpoint's index, the file `.metadata`. docs/checkpoint-format.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layout/box.h"
#include "layout/dtype.h"
#include "plan/tree_spec.h"

namespace shardproof::detail {

enum class Layout {
  dcp,           // One `.metadata`.
  dcp_per_rank,  // An index for each rank.
  safetensors,   // Only the files' headers, as in a Hugging Face model.
};

enum class Encoding {
  zip,   // As torch.save writes it; or a part of a safetensors file, which nothing announces.
  zstd,  // A zip, compressed.
  raw,   // A tensor's row-major bytes.
};

// Where a record is.
struct Location {
  int file = -1;  // In Index::files; negative if the index does not say.
  int64_t offset = 0;
  int64_t length = 0;
  Encoding encoding = Encoding::zip;
};

struct Chunk {
  Box box;
  Location location;
};

// A tensor, or any other value as one record.
struct Item {
  std::string key;
  Path path;              // String keys and list positions. Not read where there is an exact tree.
  Dtype dtype = nullptr;  // Null: not a tensor.
  Shape shape;
  std::vector<Chunk> chunks;  // Not empty, and inside the tensor.
  Location location;          // Of a non-tensor's record.
  // The records that no load reads: those of empty chunks, and other ranks' copies.
  std::vector<Chunk> spares;
  // Why it cannot be read. With this, only its key and path count.
  std::optional<Error> defect;
};

// Calls `visit(box, location)` for each record of an item. A non-tensor's box has no dimensions.
template <class SomeItem, class Visit>
void for_each_record(SomeItem& item, const Visit& visit) {
  if (!item.dtype) visit(Box{}, item.location);
  for (auto& chunk : item.chunks) visit(chunk.box, chunk.location);
  for (auto& chunk : item.spares) visit(chunk.box, chunk.location);
}

// An item that is a tensor (`tensor` is 0), or one of the distinct tensors inside an item.
struct TensorAddress {
  int item;
  int tensor;

  auto operator<=>(const TensorAddress&) const = default;
};

// What flat keys lose.
struct ExactTree {
  Outline skeleton;  // The containers above the items, with item numbers as leaves.
  std::vector<std::vector<TensorAddress>> ties;
};

struct Index {
  std::vector<std::string> files;  // Relative to the folder, and inside it.
  std::vector<Item> items;
  std::optional<ExactTree> exact;  // Absent where PyTorch wrote the checkpoint.
  Layout layout = Layout::dcp;
};

inline constexpr std::string_view kExactTreeField = "shardproof";
inline constexpr int kExactTreeVersion = 1;

// An index with that field ends in these characters and the CRC32 of the pickle before them.
inline constexpr std::string_view kTrailerMagic = "SPCK";
inline constexpr size_t kTrailerBytes = 8;

std::string encode(const Index& index);

// Throws Error: `corrupt`, or `unsupported` for a newer version. What concerns only one item
// becomes its `defect`.
Index decode_index(std::string_view bytes);

}  // namespace shardproof::detail
