// The chunk table, which follows the pickle in an index of ours and repeats what it says.
//
// A pickle is slow to parse, and can only be read from its start. The table ends in a directory,
// which decodes straight into a Catalog. In a large index the directory lacks the chunks, and says
// where each tensor's list of them is, so that a rank can read the few that it needs.
// docs/checkpoint-format.md gives the grammar.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/wire.h"
#include "formats/dcp/catalog.h"
#include "storage/byte_range.h"

namespace shardproof::detail {

namespace table {

inline constexpr std::string_view kMagic = "SPTB";
inline constexpr int64_t kBlockBytes = 4 << 20;
// The directory's offset, the CRC32 of all before it, the magic, and the index's trailer.
inline constexpr int64_t kFooterBytes = 8 + 4 + kMagic.size() + kTrailerBytes;

// How a node of the tree starts. Item n is kFirstItem + n.
inline constexpr int kDict = 0;
inline constexpr int kList = 1;
inline constexpr int kTuple = 2;
inline constexpr int kFirstItem = 3;

}  // namespace table

// Passes an index to a sink: first its pickle, then any lists, and last the directory.
class ChunkTableWriter {
 public:
  // The sink must outlive the writer.
  ChunkTableWriter(const IndexSink& sink, ChunksIn chunks_in)
      : sink_(sink), has_lists_(chunks_in == ChunksIn::lists) {}

  void add_to_pickle(std::string_view bytes);
  void add_item(const Item& item);  // Call this for every item, in order.
  void finish(const std::vector<std::string>& files, const ExactTree& tree);

 private:
  void append(std::string_view bytes);
  void add_form(const Item& item);

  const IndexSink& sink_;
  bool has_lists_;
  std::string buffer_;
  int64_t size_ = 0;
  int64_t pickle_size_ = 0;
  uint32_t crc_ = 0;
  WireWriter block_crcs_;
  WireWriter items_;
  int64_t item_count_ = 0;
  int64_t location_count_ = 0;                  // Of those in the directory.
  std::unordered_map<std::string, int> forms_;  // Their numbers, by their bytes.
};

// Returns the end of an index from its directory on, or nothing if the pickle must be read instead.
// Throws Error (corrupt, io).
std::optional<std::string> read_table_directory(const ByteRange& index);

// What a directory says of the rest of its file. Its functions throw Error (corrupt, io).
class ChunkTable {
 public:
  // Takes what `read_table_directory` returned, and fills `catalog`. Throws Error (unsupported) for
  // a newer version.
  ChunkTable(std::string_view directory, Catalog& catalog);

  // If so, the catalog's tensors have no chunks.
  bool has_lists() const { return has_lists_; }

  // All before the directory is divided into blocks, which can be checked one by one.
  int blocks() const { return static_cast<int>(block_crcs_.size()) - 1; }
  void check_block(const ByteRange& index, int block) const;

  // Reads the list of the tensor item with that number and shape.
  std::vector<Chunk> read_chunks(const ByteRange& index, int item, const Shape& shape) const;

 private:
  struct List {
    int64_t offset;
    int64_t length;
    uint32_t crc;
  };

  void read_items(WireReader& in, Catalog& catalog);

  int64_t directory_offset_ = 0;
  int files_ = 0;
  bool has_lists_ = false;
  std::vector<uint32_t> block_crcs_{0};  // Of all the bytes before each block, and after the last.
  std::vector<List> lists_;              // By item.
};

// One entry of a list. Reading checks nothing but the encoding.
void write_chunk(WireWriter& out, const Chunk& chunk);
Chunk read_chunk(WireReader& in, size_t dims);

}  // namespace shardproof::detail
