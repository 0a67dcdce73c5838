#include "model/merge_states.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "model/assemble.h"

namespace harness {
namespace {

using enum ErrorKind;

// What one rank holds at the path that is being merged.
struct Part {
  int rank;
  const State* state;
  const Node* node;
};

class StateMerger {
 public:
  StateMerger(std::optional<int> replicas_from, Refusals& refusals)
      : replicas_from_(replicas_from), refusals_(refusals) {}

  State merge_states(const std::vector<Part>& roots) {
    merged_.tree = merge(roots, "");
    tie_leaves(merged_.tree);
    return std::move(merged_);
  }

 private:
  Node merge(const std::vector<Part>& parts, const std::string& path) {
    // Parts of different kinds are refused. Those of each kind are merged first, because that may
    // show an error that takes precedence.
    std::map<Node::Kind, std::vector<Part>> alike;
    for (const Part& part : parts) {
      const bool is_value = !part.node->is_tensor() && !part.node->is_container();
      alike[is_value ? Node::Kind::other : part.node->kind].push_back(part);
    }
    Node merged;
    for (const auto& [kind, group] : alike) {
      merged = kind == Node::Kind::other    ? merge_values(group, path)
               : kind == Node::Kind::tensor ? merge_tensors(group, path)
                                            : merge_containers(group, path);
    }
    if (alike.contains(Node::Kind::tensor) && alike.contains(Node::Kind::other)) {
      refuse(dtype_mismatch, path, alike[Node::Kind::tensor][0], alike[Node::Kind::other][0]);
    } else if (alike.size() > 1) {
      refuse(replica_mismatch, path, alike.begin()->second[0], alike.rbegin()->second[0]);
    }
    return merged;
  }

  Node merge_containers(const std::vector<Part>& parts, const std::string& path) {
    std::vector<Key> order;
    std::unordered_map<Key, std::vector<Part>> children;
    for (const Part& part : parts) {
      for (size_t i = 0; i < part.node->items.size(); ++i) {
        std::vector<Part>& holders = children[part.node->key(i)];
        if (holders.empty()) order.push_back(part.node->key(i));
        holders.push_back({part.rank, part.state, &part.node->items[i]});
      }
    }
    Node merged{.kind = parts[0].node->kind};
    for (const Key& key : order) merged.add(key, merge(children[key], join_path(path, key)));
    return merged;
  }

  Node merge_values(const std::vector<Part>& parts, const std::string& path) {
    for (const Part& part : parts) {
      if (part.rank == replicas_from_) return *part.node;
      if (!replicas_from_ && !same(*part.node, *parts[0].node)) {
        refuse(replica_mismatch, path, parts[0], part);
      }
    }
    return *parts[0].node;
  }

  Node merge_tensors(const std::vector<Part>& parts, const std::string& path) {
    std::vector<Holder> holders;
    holders.reserve(parts.size());
    for (const Part& part : parts) holders.push_back({part.rank, &part.state->tensor(*part.node)});
    const TensorAssembly assembly(path, holders, refusals_);
    if (!replicas_from_) assembly.compare_replicas(refusals_);
    Tensor tensor = assembly.whole(replicas_from_);
    if (tensor.is_meta()) refusals_.add(unsupported, path + " is a meta tensor, and has no data");
    tensor.device = "cpu";

    const size_t position = merged_.tensors.size();
    tied_to_.push_back(position);
    note_ties(holders, tensor.assembled, position);
    merged_.tensors.push_back(std::move(tensor));
    return Node::tensor(position);
  }

  // Ties the merged tensor at `position` to earlier ones. Plain tensors are tied if any rank ties
  // them, and sharded ones only if all their holders do.
  void note_ties(const std::vector<Holder>& holders, bool sharded, size_t position) {
    std::vector<size_t> earlier;
    for (const Holder& holder : holders) {
      const auto [entry, is_new] = first_seen_.emplace(holder.tensor, position);
      if (!is_new) earlier.push_back(entry->second);
    }
    if (sharded && earlier.size() < holders.size()) return;
    for (const size_t other : earlier) {
      const auto [low, high] = std::minmax({root(other), root(position)});
      tied_to_[high] = low;
    }
  }

  size_t root(size_t position) const {
    while (tied_to_[position] != position) position = tied_to_[position];
    return position;
  }

  void tie_leaves(Node& node) const {
    if (node.is_tensor()) node = Node::tensor(root(node.integer));
    for (Node& item : node.items) tie_leaves(item);
  }

  void refuse(ErrorKind kind, const std::string& path, const Part& a, const Part& b) {
    refusals_.add(kind, fmt::format("{} is {} on rank {} and {} on rank {}", path, show(*a.node),
                                    a.rank, show(*b.node), b.rank));
  }

  std::optional<int> replicas_from_;
  Refusals& refusals_;
  State merged_;
  std::unordered_map<const Tensor*, size_t> first_seen_;
  std::vector<size_t> tied_to_;
};

}  // namespace

State merge_states(const RankStates& states, std::optional<int> replicas_from, Refusals& refusals) {
  std::vector<Part> roots;
  for (const auto& [rank, state] : states) roots.push_back({rank, state.get(), &state->tree});
  return StateMerger(replicas_from, refusals).merge_states(roots);
}

State merge_states(const Model& model, const Name& name, std::optional<int> replicas_from,
                   Refusals& refusals) {
  return merge_states(model.on_all_members(name), replicas_from, refusals);
}

}  // namespace harness
