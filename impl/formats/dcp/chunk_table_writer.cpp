#include <utility>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "formats/dcp/chunk_table.h"
#include "formats/pickle/opcodes.h"
#include "plan/manifest.h"

namespace shardproof::detail {
namespace {

constexpr size_t kSinkBytes = 1 << 20;

void write_location(WireWriter& out, const Location& location) {
  out.number(location.file);
  out.number(location.offset);
  out.number(location.length);
}

void write_bare_box(WireWriter& out, const Box& box) {
  for (const int64_t offset : box.offset) out.number(offset);
  for (const int64_t size : box.size) out.number(size);
}

void write_skeleton(WireWriter& out, const TreeSpec& node) {
  if (const auto* item = node.get_if<int64_t>()) return out.number(table::kFirstItem + *item);
  const bool is_dict = node.get_if<TreeSpec::Dict>() != nullptr;
  const int sequence = node.get_if<TreeSpec::List>() ? table::kList : table::kTuple;
  out.number(is_dict ? table::kDict : sequence);
  out.number(static_cast<int64_t>(child_count(node)));
  for_each_child(node, [&](const Key& key, const TreeSpec& child) {
    if (is_dict) write_key(out, key);
    write_skeleton(out, child);
  });
}

void write_exact_tree(WireWriter& out, const ExactTree& tree) {
  write_skeleton(out, tree.skeleton);
  out.number(tree.per_rank);
  out.number(std::ssize(tree.ties));
  for (const std::vector<TensorAddress>& tie : tree.ties) {
    out.number(std::ssize(tie));
    for (const TensorAddress& address : tie) {
      out.number(address.item);
      out.number(address.tensor);
    }
  }
}

}  // namespace

void write_chunk(WireWriter& out, const Chunk& chunk) {
  write_location(out, chunk.location);
  write_bare_box(out, chunk.box);
}

void ChunkTableWriter::append(std::string_view bytes) {
  buffer_ += bytes;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, table::kBlockBytes - size_ % table::kBlockBytes);
    bytes.remove_prefix(part.size());
    crc_ = crc32(part, crc_);
    size_ += std::ssize(part);
    if (size_ % table::kBlockBytes == 0) block_crcs_.number(crc_);
  }
  if (buffer_.size() < kSinkBytes) return;
  sink_(buffer_);
  buffer_.clear();
}

void ChunkTableWriter::add_to_pickle(std::string_view bytes) {
  append(bytes);
  pickle_size_ = size_;
}

void ChunkTableWriter::add_form(const Item& item) {
  WireWriter form;
  if (item.dtype) {
    form.text(item.dtype->name);
    form.shape(item.shape);
    if (!has_lists_) {
      for (const Chunk& chunk : item.chunks) write_bare_box(form, chunk.box);
    }
  }
  const auto [entry, is_new] = forms_.try_emplace(form.take(), static_cast<int>(forms_.size()));
  items_.number(entry->second);
  if (is_new) items_.text(entry->first);
}

void ChunkTableWriter::add_item(const Item& item) {
  ++item_count_;
  items_.text(item.key);
  add_form(item);
  if (!item.dtype) {
    ++location_count_;
    write_location(items_, item.location);
  } else if (!has_lists_) {
    location_count_ += std::ssize(item.chunks);
    for (const Chunk& chunk : item.chunks) write_location(items_, chunk.location);
  } else {
    WireWriter out;
    for (const Chunk& chunk : item.chunks) write_chunk(out, chunk);
    const std::string list = out.take();
    items_.number(std::ssize(list));
    items_.number(crc32(list));
    append(list);
  }
}

void ChunkTableWriter::finish(const std::vector<std::string>& files, const ExactTree& tree) {
  if (size_ % table::kBlockBytes != 0) block_crcs_.number(crc_);
  WireWriter out;
  out.number(kExactTreeVersion);
  out.text(block_crcs_.take());
  out.number(std::ssize(files));
  for (const std::string& file : files) out.text(file);
  write_exact_tree(out, tree);
  out.number(has_lists_);
  out.number(pickle_size_);
  out.number(item_count_);
  out.number(location_count_);
  std::string directory = out.take() + items_.take();
  put_number(directory, size_, 8);
  put_number(directory, crc_, 4);
  directory += table::kMagic;
  if (std::ssize(directory) > kMaxPickleBytes) {
    throw Error(ErrorKind::unsupported, "the index's keys are over the limit of 1 GiB");
  }
  const uint32_t crc = crc32(directory, crc_);
  directory += kTrailerMagic;
  put_number(directory, crc, 4);
  sink_(buffer_ += directory);
}

}  // namespace shardproof::detail
