#include "formats/dcp/chunk_table.h"

#include <algorithm>
#include <limits>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "formats/pickle/opcodes.h"
#include "storage/folder.h"

namespace shardproof::detail {
namespace {

constexpr std::string_view kTableMagic = "SPCT";
constexpr int64_t kCheckedBlockBytes = 4 << 20;
constexpr size_t kSinkBytes = 1 << 20;
// The directory's offset, the CRC32 of all before it, the magic, and the index's trailer.
constexpr int64_t kFooterBytes = 8 + 4 + kTableMagic.size() + kTrailerBytes;

// WireReader blames a peer for bytes that it cannot read. Here they are damage.
template <class Read>
auto reading_stored(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    throw_corrupt("its chunk table is malformed");
  }
}

bool is_possible_range(int64_t offset, int64_t length) {
  return offset >= 0 && length >= 0 && offset <= std::numeric_limits<int64_t>::max() - length;
}

}  // namespace

void write_chunk(WireWriter& out, const Chunk& chunk) {
  out.number(chunk.location.file);
  out.number(chunk.location.offset);
  out.number(chunk.location.length);
  for (const int64_t offset : chunk.box.offset) out.number(offset);
  for (const int64_t size : chunk.box.size) out.number(size);
}

Chunk read_chunk(WireReader& in, size_t dims) {
  Chunk chunk{{Shape(dims), Shape(dims)}, {in.small_number(), in.number(), in.number()}};
  for (int64_t& offset : chunk.box.offset) offset = in.number();
  for (int64_t& size : chunk.box.size) size = in.number();
  return chunk;
}

void ChunkTableWriter::append(std::string_view bytes) {
  buffer_ += bytes;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kCheckedBlockBytes - size_ % kCheckedBlockBytes);
    bytes.remove_prefix(part.size());
    crc_ = crc32(part, crc_);
    size_ += std::ssize(part);
    if (size_ % kCheckedBlockBytes == 0) block_crcs_.number(crc_);
  }
  if (buffer_.size() < kSinkBytes) return;
  sink_(buffer_);
  buffer_.clear();
}

void ChunkTableWriter::add_to_pickle(std::string_view bytes) {
  append(bytes);
  pickle_size_ = size_;
}

void ChunkTableWriter::add_list(const Item& item) {
  WireWriter out;
  for (const Chunk& chunk : item.chunks) write_chunk(out, chunk);
  const std::string list = out.take();
  lists_.number(std::ssize(list));
  lists_.number(crc32(list));
  append(list);
}

void ChunkTableWriter::finish(const Index& head) {
  if (size_ % kCheckedBlockBytes != 0) block_crcs_.number(crc_);
  WireWriter out;
  out.text(encode(head));
  out.number(std::ssize(head.files));
  for (const std::string& file : head.files) out.text(file);
  out.text(block_crcs_.take());
  out.number(pickle_size_);
  std::string directory = out.take() + lists_.take();
  put_number(directory, size_, 8);
  put_number(directory, crc_, 4);
  directory += kTableMagic;
  if (std::ssize(directory) > kMaxPickleBytes) {
    throw Error(ErrorKind::unsupported, "the index's keys are over the limit of 1 GiB");
  }
  const uint32_t crc = crc32(directory, crc_);
  directory += kTrailerMagic;
  put_number(directory, crc, 4);
  sink_(buffer_ + directory);
}

std::optional<std::string> read_table_directory(const ByteRange& index) {
  if (index.size() < kFooterBytes) return std::nullopt;
  const std::string footer = index.read(index.size() - kFooterBytes, kFooterBytes);
  ByteCursor in(footer);
  const auto offset = static_cast<int64_t>(in.number(8));
  const auto crc_before = static_cast<uint32_t>(in.number(4));
  if (in.take(kTableMagic.size()) != kTableMagic ||
      in.take(kTrailerMagic.size()) != kTrailerMagic) {
    return std::nullopt;
  }
  if (!index.contains(offset, kFooterBytes) ||
      index.size() - offset > kMaxPickleBytes + static_cast<int64_t>(kTrailerBytes)) {
    throw_corrupt("its chunk table is at an impossible offset");
  }
  std::string directory = index.read(offset, index.size() - offset);
  const auto checked = std::string_view(directory).substr(0, directory.size() - kTrailerBytes);
  if (in.number(4) != crc32(checked, crc_before)) throw_corrupt("its CRC32 does not match");
  return directory;
}

ChunkTable::ChunkTable(std::string_view directory, Index& head) {
  const size_t footer = directory.size() - kFooterBytes;
  directory_offset_ = static_cast<int64_t>(ByteCursor(directory.substr(footer)).number(8));
  WireReader in(directory.substr(0, footer));
  head = decode_index(reading_stored([&] { return in.text(); }));
  first_file_ = static_cast<int>(head.files.size());
  reading_stored([&] {
    files_ = static_cast<int>(in.count());
    for (int i = 0; i < files_; ++i) check_file_name(head.files.emplace_back(in.text()));
    for (WireReader crcs(in.text()); !crcs.done();) {
      block_crcs_.push_back(static_cast<uint32_t>(crcs.number()));
    }
    int64_t offset = in.number();
    for (const Item& item : head.items) {
      const List list{offset, in.number(), static_cast<uint32_t>(in.number())};
      if (!is_possible_range(offset, list.length) || list.length > kMaxPickleBytes ||
          !item.chunks.empty()) {
        WireReader::malformed();
      }
      lists_.push_back(list);
      offset += list.length;
    }
    if (offset != directory_offset_ || !in.done() ||
        blocks() != (directory_offset_ + kCheckedBlockBytes - 1) / kCheckedBlockBytes) {
      WireReader::malformed();
    }
  });
}

void ChunkTable::check_block(const ByteRange& index, int block) const {
  const int64_t start = block * kCheckedBlockBytes;
  const int64_t length = std::min(kCheckedBlockBytes, directory_offset_ - start);
  if (!index.contains(start, length) ||
      crc32(index.read(start, length), block_crcs_[block]) != block_crcs_[block + 1]) {
    throw_corrupt("its CRC32 does not match");
  }
}

std::vector<Chunk> ChunkTable::read_chunks(const ByteRange& index, int number,
                                           const Item& item) const {
  const auto& [offset, length, crc] = lists_.at(number);
  if (!index.contains(offset, length)) throw_corrupt("it ends before its chunk table does");
  const std::string list = index.read(offset, length);
  if (crc32(list) != crc) throw_corrupt("its CRC32 does not match");
  return reading_stored([&] {
    std::vector<Chunk> chunks;
    for (WireReader in(list); !in.done();) {
      auto& [box, location] = chunks.emplace_back(read_chunk(in, item.shape.size()));
      if (!fits(box, item.shape) || volume(box.size) == 0 || location.file < 0 ||
          location.file >= files_ || !is_possible_range(location.offset, location.length)) {
        WireReader::malformed();
      }
      location.file += first_file_;
    }
    return chunks;
  });
}

}  // namespace shardproof::detail
