#include "checkpoint/saved_state.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/errors.h"
#include "formats/zip/compression.h"
#include "layout/cover.h"
#include "plan/per_rank.h"

namespace shardproof::detail {
namespace {

bool is_long_enough(const Location& location, int64_t bytes) {
  return location.length >= bytes ||
         location.length >=
             bytes / (location.encoding == Encoding::zstd ? kMaxZstdRatio : kMaxDeflateRatio);
}

class SavedStateBuilder {
 public:
  using ReadObject = std::function<std::optional<StoredValue>(const Item&)>;

  SavedStateBuilder(Catalog catalog, const ReadObject& read_object)
      : saved_{{std::move(catalog.tree.skeleton), std::move(catalog.specs)},
               std::move(catalog.items)},
        errors_(std::move(catalog.errors)),
        savers_(catalog.tree.per_rank),
        read_object_(read_object),
        used_(saved_.items.size()) {
    for (const std::vector<TensorAddress>& tie : catalog.tree.ties) {
      for (const TensorAddress& address : tie) tie_of_[address] = tensor_of_tie_.size();
      tensor_of_tie_.push_back(-1);
    }
  }

  SavedState run(std::optional<LoadingMember> reader) {
    if (!saved_.manifest.tree.get_if<TreeSpec::Dict>())
      throw_corrupt("the index's tree is no dict");
    const bool has_per_rank = reader && savers_ > 0;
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
    const bool fits = savers_ == reader.members;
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
      if (const auto error = errors_.find(item); error != errors_.end()) throw Error(error->second);
      if (saved_.items.is_tensor(item)) {
        node.value().emplace<TensorRef>(TensorRef{first_of_tie(item)});
      } else {
        node = object_item(item);
      }
    } catch (const Error& error) {
      node = TensorRef{~static_cast<int>(saved_.unreadable.size())};
      saved_.unreadable.push_back(error);
    }
  }

  TreeSpec object_item(int number) {
    std::optional<StoredValue> value = read_object_(saved_.item(number));
    if (!value) return None{};
    TensorSpecs& tensors = saved_.manifest.tensors;
    std::vector<int> ids;
    for (const StoredTensor& tensor : value->tensors) {
      saved_.inner.push_back({number, static_cast<int>(ids.size())});
      tensors.push_back(TensorSpec::plain(tensor.dtype, tensor.size));
      ids.push_back(first_of_tie(static_cast<int>(tensors.size()) - 1));
    }
    for_each_tensor(value->tree, [&](TensorRef& ref) { ref.id = ids[ref.id]; });
    return std::move(value->tree);
  }

  // Returns the id of an earlier tensor that is tied to this one, or else its own.
  int first_of_tie(int id) {
    const auto tie = tie_of_.find(saved_.address(id));
    if (tie == tie_of_.end()) return id;
    int& first = tensor_of_tie_[tie->second];
    if (first < 0) first = id;
    const TensorSpecs& tensors = saved_.manifest.tensors;
    if (tensors[first].shape != tensors[id].shape || tensors[first].dtype != tensors[id].dtype) {
      throw_corrupt("'" + std::string(saved_.items.key(tie->first.item)) +
                    "' is tied to a different tensor");
    }
    return first;
  }

  SavedState saved_;
  std::map<int, Error> errors_;
  int64_t savers_;  // As ExactTree::per_rank.
  const ReadObject& read_object_;
  std::vector<bool> used_;
  std::map<TensorAddress, size_t> tie_of_;
  std::vector<int> tensor_of_tie_;
};

}  // namespace

SavedState saved_state(Catalog catalog,
                       const std::function<std::optional<StoredValue>(const Item&)>& read_object,
                       std::optional<LoadingMember> reader) {
  return SavedStateBuilder(std::move(catalog), read_object).run(reader);
}

Item SavedState::item(int number) const {
  Item item{std::string(items.key(number))};
  if (items.is_tensor(number)) {
    item.dtype = manifest.tensors[number].dtype;
    item.shape = manifest.tensors[number].shape;
  } else {
    item.location = items.location(number);
  }
  return item;
}

Chunk SavedState::chunk(int item, int shard) const {
  return {manifest.tensors[item].shards[shard].pieces[0].box, items.location(item, shard)};
}

void SavedState::set_chunks(int item, std::vector<Chunk> chunks) {
  items.forget_locations(item);
  for (const Chunk& chunk : chunks) items.add_location(chunk.location);
  const TensorSpec& spec = manifest.tensors[item];
  manifest.tensors.set(item, spec_of_chunks({{}, {}, spec.dtype, spec.shape, std::move(chunks)}));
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
    if (!is_long_enough(location, volume(box.size) * item.dtype->size)) {
      refuse(" is too short to hold it");
    }
    boxes.push_back(&box);
  }
  if (tiles(boxes, whole(item.shape))) return;
  throw_corrupt("the " + std::to_string(boxes.size()) + " saved chunks of '" + item.key +
                "' do not tile its shape " + to_text(item.shape));
}

void refuse_damaged(const SavedState& saved, std::vector<Pairing>& pairings,
                    ErrorCollector& errors) {
  const TensorSpecs& specs = saved.manifest.tensors;
  std::vector<bool> is_tiled(specs.distinct_count());
  const auto is_known_to_pass = [&](int id) {
    if (!is_tiled[specs.spec_id(id)]) return false;
    for (int shard = 0; shard < std::ssize(specs[id].shards); ++shard) {
      const Location& location = saved.items.location(id, shard);
      const int64_t bytes = volume(specs[id].shards[shard].size) * specs[id].dtype->size;
      if (location.file < 0 || !is_long_enough(location, bytes)) return false;
    }
    return true;
  };
  std::erase_if(pairings, [&](const Pairing& pairing) {
    const int id = pairing.source->id;
    // The record of an inner tensor has been read already.
    if (saved.is_inner(id) || is_known_to_pass(id)) return false;
    Item item = saved.item(id);
    for (int shard = 0; shard < std::ssize(specs[id].shards); ++shard) {
      item.chunks.push_back(saved.chunk(id, shard));
    }
    try {
      check_chunks(item);
    } catch (const Error& error) {
      errors.add(error.kind(), [&] { return error.what(); });
      return true;
    }
    is_tiled[specs.spec_id(id)] = true;
    return false;
  });
}

}  // namespace shardproof::detail
