// The chunk table, which follows the pickle in a large index of ours and repeats what it says.
//
// A pickle can only be read from its start. The table has a list of chunks for each item, and then
// a directory that says where the lists are. So a rank can read the few lists that it needs.
// docs/checkpoint-format.md gives the grammar.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"
#include "formats/dcp/index.h"
#include "storage/byte_range.h"

namespace shardproof::detail {

// Passes an index to a sink: first its pickle, then the items' lists, and last the directory.
class ChunkTableWriter {
 public:
  // The sink must outlive the writer.
  explicit ChunkTableWriter(const IndexSink& sink) : sink_(sink) {}

  void add_to_pickle(std::string_view bytes);
  void add_list(const Item& item);  // Call this for every item, in order.
  // `head` is the index without its tensors' chunks.
  void finish(const Index& head);

 private:
  void append(std::string_view bytes);

  const IndexSink& sink_;
  std::string buffer_;
  int64_t size_ = 0;
  int64_t pickle_size_ = 0;
  uint32_t crc_ = 0;
  WireWriter block_crcs_;
  WireWriter lists_;
};

// Returns the end of an index from its directory on, or nothing if it has no chunk table. Throws
// Error (corrupt, io).
std::optional<std::string> read_table_directory(const ByteRange& index);

// A decoded directory. Its functions throw Error (corrupt, io).
class ChunkTable {
 public:
  // Takes what `read_table_directory` returned, and fills `head` with the index, but for its
  // tensors' chunks. Throws Error (unsupported) for a newer version.
  ChunkTable(std::string_view directory, Index& head);

  // All before the directory is divided into blocks, which can be checked one by one.
  int blocks() const { return static_cast<int>(block_crcs_.size()) - 1; }
  void check_block(const ByteRange& index, int block) const;

  // Reads the chunks of the item with that number. Their files are positions in `head.files`.
  std::vector<Chunk> read_chunks(const ByteRange& index, int number, const Item& item) const;

 private:
  struct List {
    int64_t offset;
    int64_t length;
    uint32_t crc;
  };

  int64_t directory_offset_ = 0;
  int first_file_ = 0;
  int files_ = 0;
  std::vector<uint32_t> block_crcs_{0};  // Of all the bytes before each block, and after the last.
  std::vector<List> lists_;
};

// One entry of a list. Reading checks nothing but the encoding.
void write_chunk(WireWriter& out, const Chunk& chunk);
Chunk read_chunk(WireReader& in, size_t dims);

}  // namespace shardproof::detail
