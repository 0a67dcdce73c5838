#include "plan/merge.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace shardproof::detail {
namespace {

// The node at the path being merged, in a run of consecutive members whose whole trees are equal.
// Treating such a run as one keeps the walk short in the usual case that all trees are equal.
struct Node {
  int member;  // The first member of the run.
  int end;     // One past its last member.
  const TreeSpec* tree;
};
using Nodes = absl::InlinedVector<Node, 1>;

enum NodeType { kTensor, kValue, kDict, kList, kTuple, kNodeTypes };

NodeType type_of(const TreeSpec& node) {
  if (node.get_if<TensorRef>()) return kTensor;
  if (node.get_if<TreeSpec::Dict>()) return kDict;
  if (is_non_tensor_leaf(node)) return kValue;
  return node.get_if<TreeSpec::List>() ? kList : kTuple;
}

class Merger {
 public:
  Merger(MergedState& result, const std::vector<int>& ranks, ErrorCollector& errors)
      : result_(result),
        ranks_(ranks),
        errors_(errors),
        latest_global_(result.member_specs.size()) {
    result.global_tensors.reserve(result.member_specs[0].size());
  }

  TreeSpec merge_nodes(const Nodes& nodes, const LinkedPath& path) {
    const NodeType type = type_of(*nodes[0].tree);
    const Node* different = std::find_if(nodes.begin() + 1, nodes.end(), [&](const Node& node) {
      return type_of(*node.tree) != type;
    });
    if (different == nodes.end()) return merge_alike(type, nodes, path);

    // The members disagree on the node's type. The nodes of each type are still merged among
    // themselves, since they may hold an error that takes precedence over this one.
    std::array<Nodes, kNodeTypes> by_type;
    for (const Node& node : nodes) by_type[type_of(*node.tree)].push_back(node);
    if (!by_type[kTensor].empty() && !by_type[kValue].empty()) {
      differ(ErrorKind::dtype_mismatch, by_type[kTensor][0], by_type[kValue][0], path);
    }
    differ(ErrorKind::replica_mismatch, nodes[0], *different, path);
    for (const Nodes& alike : by_type) {
      if (!alike.empty()) merge_nodes(alike, path);
    }
    return None{};
  }

 private:
  static constexpr int kNone = -1;

  TreeSpec merge_alike(NodeType type, const Nodes& nodes, const LinkedPath& path) {
    switch (type) {
      case kTensor:
        return merge_tensors(nodes, path);
      case kDict:
        return merge_dicts(nodes, path);
      case kList:
        return merge_sequences<TreeSpec::List>(nodes, path);
      case kTuple:
        return merge_sequences<TreeSpec::Tuple>(nodes, path);
      default:
        return merge_values(nodes, path);
    }
  }

  TreeSpec merge_values(const Nodes& nodes, const LinkedPath& path) {
    for (const Node& node : nodes) {
      if (result_.preferred >= node.member && result_.preferred < node.end) return *node.tree;
      if (!result_.preferred && !same_value(*nodes[0].tree, *node.tree)) {
        differ(ErrorKind::replica_mismatch, nodes[0], node, path);
      }
    }
    return *nodes[0].tree;
  }

  // Leaves that are tied on every member get the same global tensor.
  TreeSpec merge_tensors(const Nodes& nodes, const LinkedPath& path) {
    size_t members = 0;
    for (const Node& node : nodes) members += node.end - node.member;
    std::vector<MemberTensor> member_tensors;
    member_tensors.reserve(members);
    for (const auto& [first, end, tree] : nodes) {
      const int id = tree->as<TensorRef>().id;
      for (int member = first; member < end; ++member) {
        member_tensors.push_back({member, id, &result_.member_specs[member][id]});
      }
    }
    std::vector<int>& by_tensor = latest_global_[member_tensors[0].member];
    by_tensor.resize(result_.member_specs[member_tensors[0].member].size(), kNone);
    int& latest = by_tensor[member_tensors[0].tensor];
    for (int id = latest; id != kNone; id = earlier_global_[id]) {
      if (result_.global_tensors[id].member_tensors == member_tensors) return TensorRef{id};
    }
    earlier_global_.push_back(
        std::exchange(latest, static_cast<int>(result_.global_tensors.size())));
    result_.global_tensors.push_back({quoted(path), std::move(member_tensors)});
    set_tiling(latest);
    return TensorRef{latest};
  }

  // Reuses the tiling of an earlier global tensor with the same specs, if there is one. Any error
  // in that tiling has been reported already.
  void set_tiling(int id) {
    GlobalTensor& global = result_.global_tensors[id];
    size_t hash = 0;
    for (const MemberTensor& member_tensor : global.member_tensors) {
      hash = hash * 31 + std::hash<const TensorSpec*>()(member_tensor.spec);
    }
    for (auto [seen, end] = first_of_tiling_.equal_range(hash); seen != end; ++seen) {
      const GlobalTensor& other = result_.global_tensors[seen->second];
      if (std::ranges::equal(global.member_tensors, other.member_tensors, {}, &MemberTensor::spec,
                             &MemberTensor::spec)) {
        global.tiling = other.tiling;
        return;
      }
    }
    first_of_tiling_.emplace(hash, id);
    global.tiling = &result_.tilings.emplace_back(tiling_of(global, ranks_, errors_));
  }

  TreeSpec merge_dicts(const Nodes& nodes, const LinkedPath& path) {
    TreeSpec::Dict merged;
    std::vector<Nodes> children;
    merged.reserve(nodes[0].tree->as<TreeSpec::Dict>().size());
    children.reserve(merged.capacity());
    KeyFinder finder(merged);
    for (const Node& node : nodes) {
      size_t guess = 0;
      for (const auto& [key, child] : node.tree->as<TreeSpec::Dict>()) {
        const size_t position =
            &node == nodes.data() ? merged.size() : finder.find(key, guess).value_or(merged.size());
        if (position == merged.size()) {
          merged.emplace_back(key, None{});
          children.emplace_back();
        }
        children[position].push_back({node.member, node.end, &child});
        guess = position + 1;
      }
    }
    for (size_t i = 0; i < merged.size(); ++i) {
      merged[i].second = merge_nodes(children[i], path.child(merged[i].first));
    }
    return merged;
  }

  template <class Sequence>
  TreeSpec merge_sequences(const Nodes& nodes, const LinkedPath& path) {
    Sequence merged;
    merged.reserve(nodes[0].tree->template as<Sequence>().size());
    for (int64_t i = 0;; ++i) {
      Nodes children;
      for (const auto& [member, end, tree] : nodes) {
        const auto& items = tree->template as<Sequence>();
        if (i < std::ssize(items)) children.push_back({member, end, &items[i]});
      }
      if (children.empty()) return merged;
      const Key key(i);
      merged.push_back(merge_nodes(children, path.child(key)));
    }
  }

  void differ(ErrorKind type, const Node& a, const Node& b, const LinkedPath& path) {
    errors_.add(type, [&] {
      return quoted(path) + " is " +
             on_ranks(summary(*a.tree), ranks_[a.member], summary(*b.tree), ranks_[b.member]);
    });
  }

  MergedState& result_;
  const std::vector<int>& ranks_;
  ErrorCollector& errors_;
  // Linked lists of the global tensors that have the same first member tensor. The first vector has
  // each list's head, by member and tensor id, and the second each global tensor's successor.
  std::vector<std::vector<int>> latest_global_;
  std::vector<int> earlier_global_;
  // The first global tensor with each tiling, by a hash of its members' specs.
  std::unordered_multimap<size_t, int> first_of_tiling_;
};

// Unsharded tensors that any member ties are tied in the merged state. This finds their groups by
// union-find, and makes the tree refer to the first of each group.
void tie_plain_tensors(MergedState& result) {
  std::vector<int> parent(result.global_tensors.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };

  std::vector<std::vector<int>> first_user(result.member_specs.size());
  for (int id = 0; id < std::ssize(result.global_tensors); ++id) {
    if (result.global_tensors[id].sharded()) continue;
    for (const MemberTensor& member_tensor : result.global_tensors[id].member_tensors) {
      first_user[member_tensor.member].resize(result.member_specs[member_tensor.member].size(), -1);
      int& first = first_user[member_tensor.member][member_tensor.tensor];
      if (first < 0) first = id;
      const int a = root(first);
      const int b = root(id);
      parent[std::max(a, b)] = std::min(a, b);
    }
  }

  for_each_tensor(result.tree, [&](TensorRef& ref) { ref.id = root(ref.id); });
  for (int id = 0; id < std::ssize(parent); ++id) {
    if (parent[id] == id) result.distinct.push_back(id);
  }
}

}  // namespace

const Holder& MergedState::source_for(const HeldBox& held, int receiver) const {
  const Holder* holder = held.on_member(preferred.value_or(receiver));
  return holder ? *holder : held.holders()[0];
}

MergedState merge(const std::vector<std::string>& manifests, const std::vector<int>& ranks,
                  std::optional<int> preferred, ErrorCollector& errors) {
  MergedState result;
  result.preferred = preferred;
  std::deque<TreeSpec> trees;
  Nodes roots;
  std::string_view last_tree;
  for (int member = 0; member < std::ssize(manifests); ++member) {
    const EncodedManifest manifest(manifests[member]);
    result.member_specs.push_back(manifest.decode_tensors());
    if (member == 0 || manifest.tree != last_tree) {
      roots.push_back({member, member, &trees.emplace_back(manifest.decode_tree())});
      last_tree = manifest.tree;
    }
    ++roots.back().end;
  }
  result.tree = Merger(result, ranks, errors).merge_nodes(roots, {});
  tie_plain_tensors(result);
  return result;
}

}  // namespace shardproof::detail
