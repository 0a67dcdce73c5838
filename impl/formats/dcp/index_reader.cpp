// Decodes an index from the pickle of PyTorch's Metadata object.
#include <algorithm>
#include <limits>
#include <memory_resource>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/crc32.h"
#include "base/errors.h"
#include "base/little_endian.h"
#include "formats/dcp/index.h"
#include "formats/pickle/pickle_reader.h"
#include "formats/pickle/torch_pickle.h"
#include "storage/folder.h"

namespace shardproof::detail {
namespace {

using Type = PyValue::Type;

bool has_trailer(std::string_view bytes) {
  return bytes.size() >= kTrailerBytes &&
         bytes.substr(bytes.size() - kTrailerBytes).starts_with(kTrailerMagic);
}

// Returns the pickle without its trailer. If it has one, the CRC32 is checked.
std::string_view checked_pickle(std::string_view bytes) {
  if (!has_trailer(bytes)) return bytes;
  ByteCursor in(bytes);
  const std::string_view pickle = in.take(bytes.size() - kTrailerBytes);
  in.take(kTrailerMagic.size());
  if (in.number(4) != crc32(pickle)) throw_corrupt("its CRC32 does not match");
  return pickle;
}

template <class Visit>
void for_each_entry(const PyValue& dict, const Visit& visit) {
  const PyValue::Items entries = dict.entries();
  for (size_t i = 0; i < entries.size(); i += 2) visit(*entries[i], *entries[i + 1]);
}

const Shape& offset_of(const Chunk& chunk) {
  return chunk.box.offset;
}

class IndexReader {
 public:
  explicit IndexReader(std::string_view bytes)
      : has_trailer_(has_trailer(bytes)), pickle_(checked_pickle(bytes)) {}

  Index run() {
    const PyValue& root = pickle_.root();
    if (root.name() != "Metadata") throw_corrupt("it does not hold a checkpoint's Metadata");
    const PyValue* exact = root.find(kExactTreeField);
    if (exact) check_version(*exact);

    const PyValue& items = root.at("state_dict_metadata");
    index_.items.reserve(items.entries().size() / 2);
    items_.reserve(index_.items.capacity());
    for_each_entry(items,
                   [&](const PyValue& key, const PyValue& item) { read_item(key.text(), item); });
    if (const PyValue* locations = root.find("storage_data")) {
      for_each_entry(*locations, [&](const PyValue& address, const PyValue& info) {
        read_location(address, info);
      });
    }
    for (Item& item : index_.items) {
      std::erase_if(item.unused_chunks, [](const Chunk& chunk) { return chunk.location.file < 0; });
    }
    if (exact) {
      index_.exact = {read_value(pickle_, exact->at("tree")).tree, read_ties(exact->at("ties"))};
      if (const PyValue* ranks = exact->find("per_rank")) {
        index_.exact->per_rank = ranks->integer();
        if (ranks->integer() < 1) throw_corrupt("it has per-rank leaves of no rank");
      }
    } else if (const PyValue* paths = root.find("planner_data");
               paths && paths->type() == Type::dict) {
      for_each_entry(*paths,
                     [&](const PyValue& key, const PyValue& path) { read_path(key, path); });
    }
    return std::move(index_);
  }

 private:
  void check_version(const PyValue& exact) const {
    check_format_version(exact.at("version").integer());
    if (exact.find("trailer") && !has_trailer_) throw_corrupt("its CRC32 trailer is missing");
  }

  // Charges a string to the pickle's budget. Every look-up hashes its key, so a key is charged even
  // where it is not copied.
  std::string_view charged(std::string_view text) {
    pickle_.charge(std::ssize(text));
    return text;
  }

  Shape read_shape(const PyValue& value) {
    Shape shape = value.shape();
    pickle_.charge(sizeof(Shape) + shape.size() * sizeof(int64_t));
    return shape;
  }

  Item* find_item(std::string_view key) {
    charged(key);
    // Records and paths mostly come in the items' order.
    for (const size_t guess : {last_found_, last_found_ + 1}) {
      if (guess < index_.items.size() && index_.items[guess].key == key) {
        return &index_.items[last_found_ = guess];
      }
    }
    const auto found = items_.find(key);
    return found == items_.end() ? nullptr : &index_.items[last_found_ = found->second];
  }

  void read_item(std::string_view key, const PyValue& value) {
    if (!items_.emplace(charged(key), index_.items.size()).second) {
      throw_corrupt("it lists '" + std::string(key) + "' twice");
    }
    Item& item = index_.items.emplace_back();
    item.key = key;
    if (value.name() == "BytesStorageMetadata") return;
    recording_error(item, [&] { read_tensor(item, value); });
  }

  template <class Action>
  static void recording_error(Item& item, const Action& action) {
    if (item.error) return;
    try {
      action();
    } catch (const Error& error) {
      item.error.emplace(error.kind(), "'" + item.key + "' in the index: " + error.what());
    }
  }

  void read_tensor(Item& item, const PyValue& value) {
    const PyValue::Items properties = value.at("properties").state().items();
    if (properties.empty()) throw_corrupt("it has no dtype");
    item.dtype = read_dtype(*properties[0]);
    item.shape = read_shape(value.at("size"));
    if (!checked_bytes(item.shape, item.dtype->size)) {
      throw_corrupt("it has the impossible shape " + to_text(item.shape));
    }
    const PyValue::Items chunks = value.at("chunks").items();
    pickle_.charge(std::ssize(chunks) * static_cast<int64_t>(sizeof(Chunk)));
    item.chunks.reserve(chunks.size());
    for (const PyValue* chunk : chunks) {
      Box box{read_shape(chunk->at("offsets")), read_shape(chunk->at("sizes"))};
      const bool is_empty = checked_bytes(box.size, 1) == 0;
      if (!is_empty && !fits(box, item.shape)) {
        throw_corrupt("it has a chunk of shape " + to_text(box.size) + " at " +
                      to_text(box.offset) + ", outside its shape " + to_text(item.shape));
      }
      (is_empty ? item.unused_chunks : item.chunks).push_back({std::move(box)});
    }
    std::ranges::sort(item.chunks, {}, offset_of);
    std::ranges::sort(item.unused_chunks, {}, offset_of);
  }

  int file_number(std::string_view name) {
    if (const auto found = files_.find(charged(name)); found != files_.end()) return found->second;
    check_file_name(name);
    index_.files.emplace_back(name);
    return files_.emplace(name, static_cast<int>(files_.size())).first->second;
  }

  static Encoding read_encoding(const PyValue& info) {
    const PyValue* transforms = info.find("transform_descriptors");
    if (!transforms || transforms->items().empty()) return Encoding::zip;
    const std::string_view last = transforms->items().back()->text();
    if (transforms->items().size() == 1 && last == "stream.zstd/1") return Encoding::zstd;
    throw Error(
        ErrorKind::unsupported,
        "it was saved through " +
            std::string(transforms->items().size() > 1 ? "several transforms, lastly " : "") +
            std::string(last) + ", and only stream.zstd/1 alone can be undone");
  }

  static Chunk* chunk_at(std::vector<Chunk>& chunks, const Shape& offset) {
    const auto chunk = std::ranges::lower_bound(chunks, offset, {}, offset_of);
    return chunk != chunks.end() && chunk->box.offset == offset ? &*chunk : nullptr;
  }

  void read_location(const PyValue& address, const PyValue& info) {
    Item* item = find_item(address.at("fqn").text());
    if (!item) return;
    recording_error(*item, [&] {
      const Location location{file_number(info.at("relative_path").text()),
                              info.at("offset").integer(), info.at("length").integer(),
                              read_encoding(info)};
      if (location.offset < 0 || location.length < 0 ||
          location.offset > std::numeric_limits<int64_t>::max() - location.length) {
        throw_corrupt("it has a record at an impossible offset or of an impossible length");
      }
      if (!item->dtype) {
        item->location = location;
        return;
      }
      const Shape offset = read_shape(address.at("offset"));
      Chunk* chunk = chunk_at(item->chunks, offset);
      if (!chunk) chunk = chunk_at(item->unused_chunks, offset);
      if (chunk) chunk->location = location;
    });
  }

  // A custom planner may have put anything into `planner_data`, so whatever is not a path is
  // ignored.
  void read_path(const PyValue& key, const PyValue& value) {
    Item* item = key.type() == Type::text ? find_item(key.text()) : nullptr;
    if (!item || value.type() != Type::tuple || std::ssize(value.items()) > kMaxDepth) return;
    Path path;
    for (const PyValue* part : value.items()) {
      pickle_.charge(sizeof(Key));
      if (part->type() == Type::integer) {
        path.emplace_back(part->integer());
      } else if (part->type() == Type::text) {
        path.emplace_back(std::string(charged(part->text())));
      } else {
        return;
      }
    }
    item->path = std::move(path);
  }

  std::vector<std::vector<TensorAddress>> read_ties(const PyValue& value) {
    std::vector<std::vector<TensorAddress>> ties;
    for (const PyValue* tie : value.items()) {
      ties.emplace_back();
      for (const PyValue* address : tie->items()) {
        const Shape numbers = read_shape(*address);
        if (numbers.size() != 2) throw_corrupt("a tie is malformed");
        ties.back().push_back({static_cast<int>(numbers[0]), static_cast<int>(numbers[1])});
      }
    }
    return ties;
  }

  bool has_trailer_;
  Pickle pickle_;
  Index index_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, size_t> items_{&arena_};
  size_t last_found_ = 0;
  std::unordered_map<std::string_view, int> files_;
};

}  // namespace

void check_format_version(int64_t version) {
  if (version <= kExactTreeVersion) return;
  throw Error(ErrorKind::unsupported,
              "it has format version " + std::to_string(version) +
                  ", but this release of shardproof reads only up to version " +
                  std::to_string(kExactTreeVersion));
}

Index decode_index(std::string_view bytes) {
  return IndexReader(bytes).run();
}

}  // namespace shardproof::detail
