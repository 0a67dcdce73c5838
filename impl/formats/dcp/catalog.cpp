#include "formats/dcp/catalog.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <variant>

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

}  // namespace

TensorSpec spec_of_chunks(const Item& item) {
  TensorSpec spec{item.dtype, item.shape, {}, true};
  for (const Chunk& chunk : item.chunks) {
    spec.shards.push_back({chunk.box.size, {{chunk.box, Shape(item.shape.size(), 0)}}});
  }
  return spec;
}

Catalog catalog_of(const Index& index) {
  Catalog catalog{index.files,
                  index.exact ? *index.exact : ExactTree{Unflattener(index.items).run()},
                  index.exact.has_value()};
  for (const Item& item : index.items) {
    const bool is_tensor = item.dtype && !item.error;
    if (item.error) catalog.errors.emplace(catalog.items.size(), *item.error);
    catalog.items.add(item.key, is_tensor);
    catalog.specs.push_back(is_tensor ? spec_of_chunks(item) : TensorSpec());
    if (!is_tensor) {
      catalog.items.add_location(item.location);
      continue;
    }
    for (const Chunk& chunk : item.chunks) catalog.items.add_location(chunk.location);
  }
  return catalog;
}

}  // namespace shardproof::detail
