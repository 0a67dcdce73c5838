#include <algorithm>
#include <limits>
#include <utility>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "formats/dcp/chunk_table.h"
#include "formats/pickle/opcodes.h"
#include "plan/manifest.h"
#include "storage/folder.h"

namespace shardproof::detail {
namespace {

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

void require_well_formed(bool condition) {
  if (!condition) WireReader::malformed();
}

bool is_possible_range(int64_t offset, int64_t length) {
  return offset >= 0 && length >= 0 && offset <= std::numeric_limits<int64_t>::max() - length;
}

Location read_location(WireReader& in) {
  return {in.small_number(), in.number(), in.number()};
}

Location checked(const Location& location, int files) {
  require_well_formed(location.file >= 0 && location.file < files &&
                      is_possible_range(location.offset, location.length));
  return location;
}

Box read_bare_box(WireReader& in, size_t dims) {
  Box box{Shape(dims), Shape(dims)};
  for (int64_t& offset : box.offset) offset = in.number();
  for (int64_t& size : box.size) size = in.number();
  return box;
}

void check_box(const Box& box, const Shape& shape) {
  require_well_formed(fits(box, shape) && volume(box.size) > 0);
}

// Every node takes a byte at least, so `nodes_left` bounds what false counts can make it allocate.
void read_skeleton(WireReader& in, TreeSpec& node, int depth, size_t& nodes_left) {
  const int64_t tag = in.number();
  require_well_formed(tag >= 0 && depth <= kMaxDepth);
  if (tag >= table::kFirstItem) {
    node.value().emplace<int64_t>(tag - table::kFirstItem);
    return;
  }
  const size_t count = in.count();
  require_well_formed(count <= nodes_left);
  nodes_left -= count;
  if (tag == table::kDict) {
    for (auto& [key, child] : node.value().emplace<TreeSpec::Dict>(count)) {
      key = read_key(in);
      read_skeleton(in, child, depth + 1, nodes_left);
    }
    return;
  }
  node = tag == table::kList ? TreeSpec(TreeSpec::List(count)) : TreeSpec(TreeSpec::Tuple(count));
  for (TreeSpec& child : *sequence_of(node)) read_skeleton(in, child, depth + 1, nodes_left);
}

ExactTree read_exact_tree(WireReader& in) {
  ExactTree tree;
  size_t nodes_left = in.rest().size();
  read_skeleton(in, tree.skeleton, 0, nodes_left);
  tree.per_rank = in.number();
  require_well_formed(tree.per_rank >= 0);
  tree.ties.resize(in.count());
  for (std::vector<TensorAddress>& tie : tree.ties) {
    tie.resize(in.count());
    for (TensorAddress& address : tie) address = {in.small_number(), in.small_number()};
  }
  return tree;
}

// What items that are stored alike have in common.
struct StoredForm {
  int first_item;
  bool is_tensor = false;
  size_t locations = 1;            // How many the directory has for each item.
  std::string_view unknown_dtype;  // One that a later release has added.
};

// Reads the form of the next item, and appends that item's spec.
StoredForm read_form(WireReader in, bool has_chunks, TensorSpecs& specs) {
  StoredForm form{static_cast<int>(specs.size())};
  if (in.done()) {
    specs.push_back({});
    return form;
  }
  const std::string_view name = in.text();
  Item item{.dtype = dtype_named(name), .shape = in.shape()};
  if (!item.dtype) {
    form.unknown_dtype = name;
    item.dtype = byte_dtype();
  }
  require_well_formed(!name.empty() && item.shape.size() <= kMaxDimensions &&
                      checked_bytes(item.shape, item.dtype->size));
  if (has_chunks && item.shape.empty()) item.chunks.emplace_back();  // Its box takes no bytes.
  while (!in.done()) {
    require_well_formed(has_chunks && !item.shape.empty());
    item.chunks.push_back({read_bare_box(in, item.shape.size())});
    check_box(item.chunks.back().box, item.shape);
  }
  form.is_tensor = true;
  form.locations = item.chunks.size();
  specs.push_back(spec_of_chunks(item));
  return form;
}

}  // namespace

Chunk read_chunk(WireReader& in, size_t dims) {
  const Location location = read_location(in);
  return {read_bare_box(in, dims), location};
}

std::optional<std::string> read_table_directory(const ByteRange& index) {
  if (index.size() < table::kFooterBytes) return std::nullopt;
  const std::string footer = index.read(index.size() - table::kFooterBytes, table::kFooterBytes);
  ByteCursor in(footer);
  const auto offset = static_cast<int64_t>(in.number(8));
  const auto crc_before = static_cast<uint32_t>(in.number(4));
  if (in.take(table::kMagic.size()) != table::kMagic ||
      in.take(kTrailerMagic.size()) != kTrailerMagic) {
    return std::nullopt;
  }
  constexpr int64_t kLimit = kMaxPickleBytes + kTrailerBytes;
  if (index.contains(offset, table::kFooterBytes) && index.size() - offset <= kLimit) {
    std::string directory = index.read(offset, index.size() - offset);
    const auto covered = std::string_view(directory).substr(0, directory.size() - kTrailerBytes);
    if (in.number(4) == crc32(covered, crc_before)) return directory;
  }
  // Either the file is damaged, or a program that knows no table has changed the pickle and the
  // trailer. Reading all of it tells which.
  if (index.size() <= kLimit) return std::nullopt;
  throw_corrupt("its CRC32 does not match");
}

ChunkTable::ChunkTable(std::string_view directory, Catalog& catalog) {
  const size_t footer = directory.size() - table::kFooterBytes;
  directory_offset_ = static_cast<int64_t>(ByteCursor(directory.substr(footer)).number(8));
  WireReader in(directory.substr(0, footer));
  check_format_version(reading_stored([&] { return in.number(); }));
  reading_stored([&] {
    for (WireReader crcs(in.text()); !crcs.done();) {
      block_crcs_.push_back(static_cast<uint32_t>(crcs.number()));
    }
    require_well_formed(blocks() ==
                        (directory_offset_ + table::kBlockBytes - 1) / table::kBlockBytes);
    files_ = static_cast<int>(in.count());
    for (int i = 0; i < files_; ++i) check_file_name(catalog.files.emplace_back(in.text()));
    catalog.tree = read_exact_tree(in);
    catalog.is_exact = true;
    has_lists_ = in.number() != 0;
    read_items(in, catalog);
  });
}

void ChunkTable::read_items(WireReader& in, Catalog& catalog) {
  int64_t list_offset = in.number();
  const int count = static_cast<int>(in.count());
  catalog.items.reserve(count, in.count());
  std::vector<StoredForm> forms;
  for (int item = 0; item < count; ++item) {
    const std::string_view key = in.text();
    const auto number = static_cast<size_t>(in.number());
    require_well_formed(number <= forms.size());
    if (number == forms.size()) {
      forms.push_back(read_form(WireReader(in.text()), !has_lists_, catalog.specs));
    } else {
      catalog.specs.push_back_like(forms[number].first_item);
    }
    const StoredForm& form = forms[number];
    catalog.items.add(key, form.is_tensor);
    if (!form.unknown_dtype.empty()) {
      catalog.errors.try_emplace(
          item, ErrorKind::unsupported,
          "'" + std::string(key) + "' has the unknown dtype " + std::string(form.unknown_dtype));
    }
    if (has_lists_ && form.is_tensor) {
      const List list{list_offset, in.number(), static_cast<uint32_t>(in.number())};
      require_well_formed(is_possible_range(list.offset, list.length) &&
                          list.length <= kMaxPickleBytes);
      lists_.resize(item);
      lists_.push_back(list);
      list_offset += list.length;
      continue;
    }
    for (size_t i = 0; i < form.locations; ++i) {
      catalog.items.add_location(checked(read_location(in), files_));
    }
  }
  require_well_formed(list_offset == directory_offset_ && in.done());
}

void ChunkTable::check_block(const ByteRange& index, int block) const {
  constexpr int64_t kStepBytes = 64 << 10;  // It stays in the cache for the checksum.
  const int64_t start = block * table::kBlockBytes;
  const int64_t end = std::min(start + table::kBlockBytes, directory_offset_);
  if (end > index.size()) throw_corrupt("it ends before its chunk table does");
  uint32_t crc = block_crcs_[block];
  std::string bytes;
  for (int64_t at = start; at < end; at += kStepBytes) {
    bytes.resize(std::min(kStepBytes, end - at));
    index.read(at, bytes.data(), std::ssize(bytes));
    crc = crc32(bytes, crc);
  }
  if (crc != block_crcs_[block + 1]) throw_corrupt("its CRC32 does not match");
}

std::vector<Chunk> ChunkTable::read_chunks(const ByteRange& index, int item,
                                           const Shape& shape) const {
  const auto& [offset, length, crc] = lists_.at(item);
  if (!index.contains(offset, length)) throw_corrupt("it ends before its chunk table does");
  const std::string list = index.read(offset, length);
  if (crc32(list) != crc) throw_corrupt("its CRC32 does not match");
  return reading_stored([&] {
    std::vector<Chunk> chunks;
    for (WireReader in(list); !in.done();) {
      const auto& [box, location] = chunks.emplace_back(read_chunk(in, shape.size()));
      check_box(box, shape);
      checked(location, files_);
    }
    return chunks;
  });
}

}  // namespace shardproof::detail
