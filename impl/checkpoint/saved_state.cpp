#include "checkpoint/saved_state.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include "base/errors.h"
#include "formats/zip/compression.h"
#include "layout/cover.h"
#include "plan/per_rank.h"

namespace shardproof::detail {
namespace {

// Rebuilds the containers of a checkpoint that PyTorch wrote, from its items' paths.
class Unflattener {
 public:
  explicit Unflattener(const std::vector<Item>& items)
      : items_(items), gaps_left_(std::ssize(items) + (1 << 16)) {}

  // Returns a tree with item numbers as leaves. If the paths are missing or do not form a tree, it
  // is a single dict of the flat keys.
  TreeSpec run() {
    std::vector<int64_t> all(items_.size());
    std::iota(all.begin(), all.end(), 0);
    if (!all.empty() && std::ranges::all_of(items_, path_spells_key)) {
      TreeSpec nested = nest(all, 0);
      if (consistent_) return nested;
    }
    TreeSpec::Dict flat;
    for (int64_t item : all) flat.emplace_back(items_[item].key, item);
    return flat;
  }

 private:
  static bool path_spells_key(const Item& item) {
    if (item.path.empty() || !std::holds_alternative<std::string>(item.path[0])) return false;
    std::string name = to_text(item.path[0]);
    for (const Key& key : std::span(item.path).subspan(1)) name += "." + to_text(key);
    return name == item.key;
  }

  // Builds the subtree for items whose paths agree in their first `depth` parts.
  TreeSpec nest(const std::vector<int64_t>& items, size_t depth) {
    TreeSpec::Dict dict;
    std::vector<std::vector<int64_t>> groups;
    KeyFinder finder(dict);
    for (int64_t item : items) {
      const Path& path = items_[item].path;
      if (path.size() == depth) {
        consistent_ &= items.size() == 1;
        return item;
      }
      const size_t group = finder.find(path[depth], dict.size() - 1).value_or(dict.size());
      if (group == dict.size()) {
        dict.emplace_back(path[depth], None{});
        groups.emplace_back();
      }
      groups[group].push_back(item);
    }
    for (size_t i = 0; i < dict.size(); ++i) dict[i].second = nest(groups[i], depth + 1);
    const bool all_positions = std::ranges::all_of(
        dict, [](const auto& entry) { return std::holds_alternative<int64_t>(entry.first); });
    return all_positions ? as_list(std::move(dict)) : TreeSpec(std::move(dict));
  }

  // Flattening leaves no key for an empty dict, so a gap in a list's positions becomes one.
  TreeSpec as_list(TreeSpec::Dict by_position) {
    TreeSpec::List list;
    for (auto& [key, child] : by_position) {
      const int64_t position = std::get<int64_t>(key);
      if (position < 0 || position - std::ssize(list) > gaps_left_) {
        consistent_ = false;
        break;
      }
      if (position >= std::ssize(list)) list.resize(position + 1, TreeSpec(TreeSpec::Dict()));
      list[position] = std::move(child);
    }
    gaps_left_ -= std::max<int64_t>(std::ssize(list) - std::ssize(by_position), 0);
    return list;
  }

  const std::vector<Item>& items_;
  int64_t gaps_left_;  // Bounds the memory that a huge list position can make it allocate.
  bool consistent_ = true;
};

TensorSpec spec_of_chunks(const Item& item) {
  TensorSpec spec{item.dtype, item.shape, {}, true};
  for (const Chunk& chunk : item.chunks) {
    spec.shards.push_back({chunk.box.size, {{chunk.box, Shape(item.shape.size(), 0)}}});
  }
  return spec;
}

std::vector<StoredShard> shards_of_chunks(const Item& item) {
  std::vector<StoredShard> shards;
  shards.reserve(item.chunks.size());
  for (const Chunk& chunk : item.chunks) shards.push_back({&chunk.location, 0});
  return shards;
}

class SavedStateBuilder {
 public:
  using ReadObject = std::function<std::optional<StoredValue>(const Item&)>;

  SavedStateBuilder(const Index& index, const ReadObject& read_object)
      : index_(index), read_object_(read_object), used_(index.items.size()) {}

  SavedState run(std::optional<LoadingMember> reader) {
    saved_.shards.reserve(index_.items.size());
    if (index_.exact) {
      saved_.manifest.tree = index_.exact->skeleton;
      for (const std::vector<TensorAddress>& tie : index_.exact->ties) {
        for (const TensorAddress& address : tie) tie_of_[address] = tensor_of_tie_.size();
        tensor_of_tie_.push_back(-1);
      }
    } else {
      saved_.manifest.tree = Unflattener(index_.items).run();
    }
    if (!saved_.manifest.tree.get_if<TreeSpec::Dict>())
      throw_corrupt("the index's tree is no dict");
    const bool has_per_rank = reader && index_.exact && index_.exact->per_rank > 0;
    TreeSpec own = has_per_rank ? take_per_rank_parts(*reader) : TreeSpec(TreeSpec::Dict());
    replace_item_numbers(saved_.manifest.tree);
    replace_item_numbers(own);
    if (const Error* error = error_at(own, saved_.unreadable)) throw Error(*error);
    if (!own.get_if<TreeSpec::Dict>()) throw_corrupt("a rank's own leaves are in no dict");
    put_back(saved_.manifest.tree, own);
    add_own_paths(own, {}, saved_.own_paths);
    if (std::ranges::count(used_, false) > 0) throw_corrupt("the index's tree leaves out an item");
    return std::move(saved_);
  }

 private:
  // Removes every member's part from the skeleton, and returns the reader's.
  TreeSpec take_per_rank_parts(const LoadingMember& reader) {
    TreeSpec own = TreeSpec::Dict();
    const bool fits = index_.exact.value().per_rank == reader.members;
    auto& root = saved_.manifest.tree.as<TreeSpec::Dict>();
    for (auto& [key, part] : std::exchange(root, {})) {
      if (!is_per_rank_key(key)) {
        root.emplace_back(std::move(key), std::move(part));
      } else if (fits && key == Key(per_rank_key(reader.member))) {
        own = std::move(part);
      } else {
        use_items(part, [](int /*item*/, TreeSpec& /*node*/) {});
      }
    }
    return own;
  }

  // Calls `visit(item, leaf)` for each leaf of a part of the skeleton, and marks that item as used.
  template <class Visit>
  void use_items(TreeSpec& node, const Visit& visit) {
    if (node.get_if<TreeSpec::Dict>() || sequence_of(node)) {
      return for_each_child(node, [&](const Key&, TreeSpec& child) { use_items(child, visit); });
    }
    const auto* number = node.get_if<int64_t>();
    if (!number || *number < 0 || *number >= std::ssize(used_) || used_[*number]) {
      throw_corrupt("the index's tree does not fit its items");
    }
    used_[*number] = true;
    visit(static_cast<int>(*number), node);
  }

  void replace_item_numbers(TreeSpec& part) {
    use_items(part, [&](int item, TreeSpec& node) { replace_item_number(item, node); });
  }

  void replace_item_number(int item, TreeSpec& node) {
    try {
      if (const std::optional<Error>& error = index_.items[item].error) throw Error(*error);
      node = index_.items[item].dtype ? tensor_item(item) : object_item(item);
    } catch (const Error& error) {
      node = TensorRef{~static_cast<int>(saved_.unreadable.size())};
      saved_.unreadable.push_back(error);
    }
  }

  TreeSpec tensor_item(int number) {
    const Item& item = index_.items[number];
    return TensorRef{add({number, 0}, spec_of_chunks(item), shards_of_chunks(item))};
  }

  TreeSpec object_item(int number) {
    const Item& item = index_.items[number];
    std::optional<StoredValue> value = read_object_(item);
    if (!value) return None{};
    std::vector<int> ids;
    for (const StoredTensor& tensor : value->tensors) {
      const int ordinal = static_cast<int>(ids.size());
      ids.push_back(add({number, ordinal}, TensorSpec::plain(tensor.dtype, tensor.size),
                        {{&item.location, ordinal}}));
    }
    for_each_tensor(value->tree, [&](TensorRef& ref) { ref.id = ids[ref.id]; });
    return std::move(value->tree);
  }

  // Returns the tensor's id, which is an earlier one's if the two are tied.
  int add(TensorAddress address, TensorSpec spec, std::vector<StoredShard> shards) {
    TensorSpecs& tensors = saved_.manifest.tensors;
    const int id = static_cast<int>(tensors.size());
    if (const auto tie = tie_of_.find(address); tie != tie_of_.end()) {
      int& first = tensor_of_tie_[tie->second];
      if (first >= 0) {
        if (tensors[first].shape == spec.shape && tensors[first].dtype == spec.dtype) return first;
        throw_corrupt("'" + index_.items[address.item].key + "' is tied to a different tensor");
      }
      first = id;
    }
    tensors.push_back(std::move(spec));
    saved_.items.push_back(&index_.items[address.item]);
    saved_.shards.push_back(std::move(shards));
    return id;
  }

  const Index& index_;
  const ReadObject& read_object_;
  std::vector<bool> used_;
  std::map<TensorAddress, size_t> tie_of_;
  std::vector<int> tensor_of_tie_;
  SavedState saved_;
};

}  // namespace

SavedState saved_state(const Index& index,
                       const std::function<std::optional<StoredValue>(const Item&)>& read_object,
                       std::optional<LoadingMember> reader) {
  return SavedStateBuilder(index, read_object).run(reader);
}

void update_chunks(SavedState& saved) {
  TensorSpecs specs;
  for (size_t id = 0; id < saved.items.size(); ++id) {
    const Item& item = *saved.items[id];
    specs.push_back(item.dtype ? spec_of_chunks(item) : saved.manifest.tensors[id]);
    if (item.dtype) saved.shards[id] = shards_of_chunks(item);
  }
  saved.manifest.tensors = std::move(specs);
}

void check_chunks(const Item& item) {
  std::vector<const Box*> boxes;
  boxes.reserve(item.chunks.size());
  for (const Chunk& chunk : item.chunks) {
    const auto& [box, location] = chunk;
    const auto refuse = [&](const char* reason) {
      throw_corrupt("the record of '" + item.key + "' " + to_text(chunk.box) + reason);
    };
    if (location.file < 0) refuse(" is missing from the index");
    const int64_t ratio = location.encoding == Encoding::zstd ? kMaxZstdRatio : kMaxDeflateRatio;
    if (volume(box.size) * item.dtype->size / ratio > location.length) {
      refuse(" is too short to hold it");
    }
    boxes.push_back(&box);
  }
  if (tiles(boxes, whole(item.shape))) return;
  throw_corrupt("the " + std::to_string(boxes.size()) + " saved chunks of '" + item.key +
                "' do not tile its shape " + to_text(item.shape));
}

bool check_stored(const SavedState& saved, int tensor, ErrorCollector& errors) {
  const Item& item = *saved.items[tensor];
  try {
    if (item.dtype) check_chunks(item);  // Any other item's record has been read already.
    return true;
  } catch (const Error& error) {
    errors.add(error.kind(), [&] { return error.what(); });
    return false;
  }
}

}  // namespace shardproof::detail
