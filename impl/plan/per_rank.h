// Per-rank leaves: values that differ by rank under one key, such as a generator's state.
//
// A save moves each member's per-rank leaves under a top-level key of its own. The members' trees
// then agree wherever they overlap, and are saved as usual. A load moves one member's leaves back.
// Both the shared part and a member's own part keep the containers above their leaves. In a list or
// tuple, an empty dict holds the place of an item that is in the other part.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "plan/manifest.h"

namespace shardproof::detail {

inline std::string per_rank_key(int member) {
  return "__rank_" + std::to_string(member) + "__";
}

inline bool is_per_rank_key(const Key& key) {
  const auto* name = std::get_if<std::string>(&key);
  return name && ::fnmatch("__rank_[0-9]*__", name->c_str(), 0) == 0;
}

inline bool is_placeholder(const TreeSpec& node) {
  const auto* dict = node.get_if<TreeSpec::Dict>();
  return dict && dict->empty();
}

// Applies SaveOptions::keep_per_rank to one member's manifest.
class PerRankSplitter {
 public:
  PerRankSplitter(Manifest& manifest, const std::vector<std::string>& patterns)
      : manifest_(manifest) {
    for (const std::string& pattern : patterns) {
      std::string glob;  // Only * and ? are special.
      for (const char c : pattern)
        glob += c == '[' || c == '\\' ? std::string{'\\', c} : std::string{c};
      globs_.push_back(glob);
      if (glob.ends_with("/*")) globs_.push_back(glob.substr(0, glob.size() - 2));
    }
  }

  // Moves the per-rank leaves, if there are any, under the member's key. Throws Error (unsupported)
  // if the state itself has such a key.
  void run(int member) {
    auto* root = manifest_.tree.get_if<TreeSpec::Dict>();
    if (!root || globs_.empty()) return;
    for (const auto& [key, child] : *root) {
      if (is_per_rank_key(key)) {
        throw Error(ErrorKind::unsupported,
                    "the state has the key " + quoted(Path{key}) + ", which keep_per_rank needs");
      }
      mark(child, to_text(key), false);
    }
    if (std::optional<TreeSpec> own = take_own(manifest_.tree)) {
      root->emplace_back(per_rank_key(member), std::move(*own));
    }
  }

 private:
  // Finds the largest subtrees that match a pattern and hold no sharded tensor.
  void mark(const TreeSpec& node, const std::string& path, bool is_inside_match) {
    const bool matches =
        is_inside_match || std::ranges::any_of(globs_, [&](const std::string& glob) {
          return ::fnmatch(glob.c_str(), path.c_str(), 0) == 0;
        });
    bool is_own = matches;
    if (matches) {
      for_each_tensor(node, [&](TensorRef ref) { is_own &= !manifest_.tensors[ref.id].sharded; });
    }
    if (is_own) {
      own_nodes_.insert(&node);
      for_each_tensor(node, [&](TensorRef ref) { own_tensors_.insert(ref.id); });
    } else if (!is_non_tensor_leaf(node)) {
      for_each_child(node, [&](const Key& key, const TreeSpec& child) {
        mark(child, path + "/" + to_text(key), matches);
      });
    }
  }

  // A tensor that is tied to a per-rank one is the same tensor, so it is per-rank too.
  bool is_own(const TreeSpec& node) const {
    const auto* ref = node.get_if<TensorRef>();
    return ref ? own_tensors_.contains(ref->id) : own_nodes_.contains(&node);
  }

  // Removes the per-rank leaves below `node`, and returns them in containers of the same kinds.
  std::optional<TreeSpec> take_own(TreeSpec& node) const {
    if (auto* dict = node.get_if<TreeSpec::Dict>()) {
      TreeSpec::Dict shared;
      TreeSpec::Dict own;
      for (auto& [key, child] : *dict) {
        const bool moves = is_own(child);
        if (auto below = moves ? std::nullopt : take_own(child))
          own.emplace_back(key, std::move(*below));
        (moves ? own : shared).emplace_back(key, std::move(child));
      }
      *dict = std::move(shared);
      return own.empty() ? std::nullopt : std::optional<TreeSpec>(std::in_place, std::move(own));
    }
    std::vector<TreeSpec>* items = sequence_of(node);
    if (!items) return std::nullopt;
    TreeSpec own =
        node.get_if<TreeSpec::List>() ? TreeSpec(TreeSpec::List()) : TreeSpec(TreeSpec::Tuple());
    bool has_any = false;
    for (TreeSpec& item : *items) {
      TreeSpec& place = sequence_of(own)->emplace_back(TreeSpec::Dict());
      if (is_own(item)) {
        std::swap(place, item);
      } else if (std::optional<TreeSpec> below = take_own(item)) {
        place = std::move(*below);
      }
      has_any = has_any || !is_placeholder(place);
    }
    return has_any ? std::optional<TreeSpec>(std::in_place, std::move(own)) : std::nullopt;
  }

  Manifest& manifest_;
  std::vector<std::string> globs_;
  std::unordered_set<const TreeSpec*> own_nodes_;
  std::unordered_set<int> own_tensors_;
};

// Puts a member's own part back into the shared part. An unreadable node (plan/match.h) of the
// shared part stays, so that its error is not hidden.
inline void put_back(TreeSpec& shared, const TreeSpec& own) {
  const auto* ref = shared.get_if<TensorRef>();
  if (is_placeholder(own) || (ref && ref->id < 0)) return;
  auto* dict = shared.get_if<TreeSpec::Dict>();
  std::vector<TreeSpec>* items = is_non_tensor_leaf(shared) ? nullptr : sequence_of(shared);
  if (dict && own.get_if<TreeSpec::Dict>()) {
    KeyFinder finder(*dict);
    for (const auto& [key, child] : own.as<TreeSpec::Dict>()) {
      if (const auto position = finder.find(key, 0)) {
        put_back((*dict)[*position].second, child);
      } else {
        dict->emplace_back(key, child);
      }
    }
  } else if (items && sequence_of(own) && !is_non_tensor_leaf(own)) {
    const std::vector<TreeSpec>& own_items = *sequence_of(own);
    items->resize(std::max(items->size(), own_items.size()), TreeSpec(TreeSpec::Dict()));
    for (size_t i = 0; i < own_items.size(); ++i) put_back((*items)[i], own_items[i]);
  } else {
    shared = own;
  }
}

// Adds the paths of all nodes of a member's own part, except those that only hold a place.
inline void add_own_paths(const TreeSpec& own, const LinkedPath& path, std::set<Path>& paths) {
  if (is_non_tensor_leaf(own)) return;
  for_each_child(own, [&](const Key& key, const TreeSpec& child) {
    if (sequence_of(own) && is_placeholder(child)) return;
    paths.insert(path.child(key).to_path());
    add_own_paths(child, path.child(key), paths);
  });
}

}  // namespace shardproof::detail
