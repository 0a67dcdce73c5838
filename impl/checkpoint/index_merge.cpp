#include "checkpoint/index_merge.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "formats/safetensors/safetensors.h"
#include "formats/safetensors/weight_map.h"

namespace shardproof::detail {
namespace {

std::string dtype_and_shape(const Item& item) {
  return item.dtype ? std::string(item.dtype->name) + " " + to_text(item.shape) : "not a tensor";
}

// Combines what several files say about each key.
class IndexMerger {
 public:
  explicit IndexMerger(CheckpointFormat format) { index_.format = format; }

  int add_file(std::string name) {
    index_.files.push_back(std::move(name));
    return static_cast<int>(index_.files.size()) - 1;
  }

  // If the key is new, moves `item` into the index and returns null. Otherwise returns the earlier
  // item, and leaves `item` alone. `source` names the file, and must outlive the merger.
  Item* add_or_find(Item& item, const std::string& source) {
    const auto [entry, added] = seen_.try_emplace(item.key, Seen{index_.items.size(), &source});
    if (!added) return &index_.items[entry->second.position];
    index_.items.push_back(std::move(item));
    return nullptr;
  }

  const std::string& first_source(const Item& item) const { return *seen_.at(item.key).source; }

  // Where chunks have equal boxes, the first is kept and the others become unused chunks.
  Index finish() {
    for (Item& item : index_.items) {
      std::ranges::stable_sort(item.chunks, {}, [](const Chunk& chunk) {
        return std::tie(chunk.box.offset, chunk.box.size);
      });
      for (Chunk& chunk : std::exchange(item.chunks, {})) {
        const bool is_repeat = !item.chunks.empty() && item.chunks.back().box == chunk.box;
        (is_repeat ? item.unused_chunks : item.chunks).push_back(std::move(chunk));
      }
    }
    return std::move(index_);
  }

 private:
  struct Seen {
    size_t position;
    const std::string* source;
  };

  Index index_;
  std::unordered_map<std::string, Seen> seen_;
};

// Adds the records of `other` to `item`. With `is_preferred` they go first, so that loads use them.
void add_records(Item& item, Item other, bool is_preferred) {
  if (!item.error) item.error = other.error;
  if (!item.dtype) {
    if (is_preferred) std::swap(item.location, other.location);
    item.unused_chunks.push_back({{}, other.location});
  }
  item.chunks.insert(is_preferred ? item.chunks.begin() : item.chunks.end(), other.chunks.begin(),
                     other.chunks.end());
  std::ranges::move(other.unused_chunks, std::back_inserter(item.unused_chunks));
}

// Safetensors records no global shape, so a shard's item gets the smallest shape that holds it.
Item item_of(const Safetensor& tensor, int file, bool as_shard) {
  Item item{.key = tensor.key, .dtype = tensor.dtype, .shape = tensor.shape};
  if (!tensor.dtype) {
    item.error = {ErrorKind::unsupported,
                  "'" + item.key + "' has the unknown dtype " + tensor.dtype_name};
    return item;
  }
  Box box = whole(tensor.shape);
  if (as_shard) box.offset = *tensor.offsets;
  for (size_t d = 0; d < box.size.size(); ++d) {
    if (__builtin_add_overflow(box.offset[d], box.size[d], &item.shape[d])) item.shape[d] = -1;
  }
  (tensor.length > 0 ? item.chunks : item.unused_chunks)
      .push_back({std::move(box), {file, tensor.start, tensor.length, Encoding::raw}});
  return item;
}

}  // namespace

Index merge_rank_indexes(const RawIndex& raw, const Folder& folder, int reader) {
  IndexMerger merger(CheckpointFormat::dcp_per_rank);
  for (int rank = 0; rank < std::ssize(raw.files); ++rank) {
    const std::string& name = raw.files[rank].name;
    Index own =
        with_context((folder / name).string(), [&] { return decode_index(raw.files[rank].bytes); });
    std::vector<int> numbers;
    numbers.reserve(own.files.size());
    for (std::string& file : own.files) numbers.push_back(merger.add_file(std::move(file)));
    for (Item& item : own.items) {
      for_each_record(item, [&](const Box&, Location& location) {
        if (location.file >= 0) location.file = numbers[location.file];
      });
      Item* earlier = merger.add_or_find(item, name);
      if (!earlier || earlier->error) continue;
      if (!item.error && (item.dtype != earlier->dtype || item.shape != earlier->shape)) {
        item.error = {ErrorKind::unsupported, "'" + item.key + "' is " + dtype_and_shape(*earlier) +
                                                  " in " + merger.first_source(item) + ", but " +
                                                  dtype_and_shape(item) + " in " + name};
      }
      add_records(*earlier, std::move(item), rank == reader);
    }
  }
  return merger.finish();
}

Index merge_safetensors(const RawIndex& raw, const Folder& folder) {
  const bool is_mapped = !raw.weight_map.name.empty();
  std::map<std::string, std::string> map;
  if (is_mapped) map = parse_weight_map(raw.weight_map.bytes);
  std::map<std::string, std::string> unseen = map;
  std::unordered_map<std::string, bool> is_sharded;

  IndexMerger merger(CheckpointFormat::safetensors);
  for (const RawIndex::File& file : raw.files) {
    const int number = merger.add_file(file.name);
    const std::vector<Safetensor> tensors = with_context((folder / file.name).string(), [&] {
      return parse_safetensors_header(file.bytes, file.size);
    });
    for (const Safetensor& tensor : tensors) {
      if (const auto mapped = map.find(tensor.key); mapped != map.end()) {
        if (mapped->second != file.name) continue;
        unseen.erase(tensor.key);
      }
      // When the path names a single file, its tensors are taken as they stand, even if they are
      // shards.
      const bool as_shard = tensor.offsets && (is_mapped || !raw.is_one_file);
      const bool was_shard = is_sharded.try_emplace(tensor.key, as_shard).first->second;
      Item item = item_of(tensor, number, as_shard);
      Item* earlier = merger.add_or_find(item, file.name);
      if (!earlier) continue;
      const std::string both = "'" + item.key + "' is in both " + merger.first_source(item) +
                               " and " + (folder / file.name).string();
      if (!as_shard || !was_shard) throw Error(ErrorKind::unsupported, both + "; name one of them");
      if (item.dtype != earlier->dtype || item.shape.size() != earlier->shape.size()) {
        throw_corrupt(both + ", as " + dtype_and_shape(*earlier) + " and as " +
                      dtype_and_shape(item));
      }
      for (size_t d = 0; d < item.shape.size(); ++d) {
        int64_t& length = earlier->shape[d];
        length = std::min(length, item.shape[d]) < 0 ? -1 : std::max(length, item.shape[d]);
      }
      add_records(*earlier, std::move(item), false);
    }
  }
  if (!unseen.empty()) {
    const auto& [key, file] = *unseen.begin();
    throw_corrupt((folder / file).string() + " lacks '" + key + "', which " + raw.weight_map.name +
                  " puts there");
  }
  Index index = merger.finish();
  for (Item& item : index.items) {
    if (item.error || checked_bytes(item.shape, item.dtype->size)) continue;
    item.error = {ErrorKind::corrupt, "'" + item.key + "' has a shard at impossible offsets"};
  }
  return index;
}

}  // namespace shardproof::detail
