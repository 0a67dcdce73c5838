#include "model/per_rank.h"

#include <algorithm>

#include "model/merge_states.h"
#include "values/text.h"

namespace harness {
namespace {

Node empty_dict() {
  return {.kind = Node::Kind::dict};
}

bool is_empty_dict(const Node& node) {
  return node.is_dict() && node.items.empty();
}

// A pattern that ends in "/*" also matches the container itself, which may be empty on some rank,
// or be a list that counts as one leaf.
bool pattern_matches(const std::string& pattern, const std::string& path) {
  return glob_match(pattern, path) ||
         (pattern.ends_with("/*") && glob_match(pattern.substr(0, pattern.size() - 2), path));
}

// Calls visit(path, node) for each leaf and each container below `container`.
template <class Visit>
void for_each_node(const Node& container, const std::string& prefix, const Visit& visit) {
  for (size_t i = 0; i < container.items.size(); ++i) {
    const Node& item = container.items[i];
    const std::string path = prefix + key_text(container.key(i));
    visit(path, item);
    if (item.is_container()) for_each_node(item, path + "/", visit);
  }
}

void require_a_match(const RankStates& states, const Name& pattern) {
  std::set<std::string> paths;
  for (const auto& [rank, state] : states) {
    bool has_match = false;
    for_each_node(state->tree, "", [&](const std::string& path, const Node& /*node*/) {
      has_match = has_match || pattern_matches(pattern.value, path);
      if (!has_match) paths.insert(path);
    });
    if (has_match) return;
  }
  throw ScenarioError(
      pattern.where, "no path of the saved state matches " + quote(pattern.value),
      paths.empty() ? "the state is empty" : suggest(pattern.value, {paths.begin(), paths.end()}));
}

// Splits one rank's tree into its shared part and its own part.
class TreeSplitter {
 public:
  TreeSplitter(const State& state, const PathPatterns& patterns) : state_(state) {
    for_each_node(state.tree, "", [&](const std::string& path, const Node& node) {
      const auto matches = [&](const Name& each) { return pattern_matches(each.value, path); };
      if (!own_nodes_.contains(&node) && std::ranges::any_of(patterns, matches)) keep(node);
    });
  }

  // Returns the shared part of a container, and then its own part, which has no items if nothing
  // inside is per-rank.
  std::pair<Node, Node> split(const Node& container) const {
    Node shared{.kind = container.kind};
    Node own{.kind = container.kind};
    for (size_t i = 0; i < container.items.size(); ++i) {
      const Node& item = container.items[i];
      std::optional<Node> shared_item = item;
      std::optional<Node> own_item;
      if (item.is_tensor() ? own_tensors_.contains(item.integer) : own_nodes_.contains(&item)) {
        shared_item.swap(own_item);
      } else if (item.is_container()) {
        std::tie(shared_item, own_item) = split(item);
        if (own_item.value().items.empty()) own_item.reset();
      }
      if (shared_item || container.is_sequence())
        shared.add(container.key(i), std::move(shared_item).value_or(empty_dict()));
      if (own_item || container.is_sequence())
        own.add(container.key(i), std::move(own_item).value_or(empty_dict()));
    }
    if (own.is_sequence() && std::ranges::all_of(own.items, is_empty_dict)) own.items.clear();
    return {std::move(shared), std::move(own)};
  }

 private:
  // Makes all below `node` per-rank, except sharded tensors. Returns false if there are any.
  bool keep(const Node& node) {
    bool is_all_own = !node.is_tensor() || !state_.tensor(node).sharding.is_sharded();
    for (const Node& item : node.items) is_all_own = keep(item) && is_all_own;
    if (is_all_own) own_nodes_.insert(&node);
    if (is_all_own && node.is_tensor()) own_tensors_.insert(node.integer);
    return is_all_own;
  }

  const State& state_;
  std::unordered_set<const Node*> own_nodes_;
  std::unordered_set<int64_t> own_tensors_;  // A tied tensor is per-rank under all its names.
};

void lay_over(Node& shared, const Node& own) {
  if (is_empty_dict(own)) return;
  if (!shared.is_container() || !own.is_container() || shared.is_dict() != own.is_dict()) {
    shared = own;
    return;
  }
  const ItemIndex index(shared);
  for (size_t i = 0; i < own.items.size(); ++i) {
    if (const auto position = index.find(own.key(i))) {
      lay_over(shared.items[*position], own.items[i]);
    } else {
      shared.add(own.key(i), own.items[i]);
    }
  }
}

// A match, and the node of its source at the path that is being visited.
using Finder = std::pair<const Match*, const Node*>;

void refuse_unclaimed_items(const Node& container, const std::string& path, bool is_own,
                            const std::vector<Finder>& finders, Refusals& refusals) {
  std::vector<ItemIndex> indexes;
  indexes.reserve(finders.size());
  for (const auto& [match, node] : finders) indexes.emplace_back(*node);
  for (size_t i = 0; i < container.items.size(); ++i) {
    const Node& item = container.items[i];
    if (is_own && container.is_sequence() && is_empty_dict(item)) continue;  // The item is shared.
    std::vector<Finder> claimers;
    for (size_t f = 0; f < finders.size(); ++f) {
      const auto& [match, node] = finders[f];
      const auto position = indexes[f].find(container.key(i));
      if (position && match->has_claimed(node->items[*position]))
        claimers.emplace_back(match, &node->items[*position]);
    }
    const std::string item_path = join_path(path, container.key(i));
    if (claimers.empty()) {
      refusals.add(ErrorKind::unexpected_key, "only the source has " + item_path);
    } else if (item.is_container()) {
      refuse_unclaimed_items(item, item_path, is_own, claimers, refusals);
    }
  }
}

}  // namespace

State SavedStates::as_found_by(size_t position) const {
  State found = shared;
  if (own.empty()) return found;
  Node tree = own.at(position).tree;
  for_each_leaf(tree, [&](const std::string& /*path*/, Node& leaf) {
    if (leaf.is_tensor()) leaf.integer += std::ssize(shared.tensors);
  });
  lay_over(found.tree, tree);
  std::ranges::copy(own[position].tensors, std::back_inserter(found.tensors));
  return found;
}

State SavedStates::all_tensors() const {
  State all{.tensors = shared.tensors};
  for (const State& part : own) std::ranges::copy(part.tensors, std::back_inserter(all.tensors));
  return all;
}

SavedStates split_and_merge(const RankStates& states, const PathPatterns& keep_per_rank,
                            std::optional<int> replicas_from, Refusals& refusals) {
  if (keep_per_rank.empty()) return {merge_states(states, replicas_from, refusals)};
  for (const Name& pattern : keep_per_rank) require_a_match(states, pattern);
  SavedStates saved;
  RankStates shared_parts;
  for (const auto& [rank, state] : states) {
    auto [shared, own] = TreeSplitter(*state, keep_per_rank).split(state->tree);
    shared_parts.emplace_back(
        rank, std::make_shared<const State>(State{std::move(shared), state->tensors}));
    const auto own_part = std::make_shared<const State>(State{std::move(own), state->tensors});
    saved.own.push_back(merge_states({{rank, own_part}}, std::nullopt, refusals));
  }
  saved.shared = merge_states(shared_parts, replicas_from, refusals);
  if (std::ranges::all_of(saved.own, is_empty_dict, &State::tree)) saved.own.clear();
  return saved;
}

void SavedStates::refuse_unexpected_keys(const std::vector<const Match*>& matches,
                                         Refusals& refusals) const {
  std::vector<Finder> finders;
  for (size_t position = 0; position < matches.size(); ++position) {
    if (matches[position] == nullptr) continue;
    finders.emplace_back(matches[position], &matches[position]->source().tree);
    refuse_unclaimed_items(own.at(position).tree, "", true, {finders.back()}, refusals);
  }
  if (finders.size() == matches.size())
    refuse_unclaimed_items(shared.tree, "", false, finders, refusals);
}

}  // namespace harness
