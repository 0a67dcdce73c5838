#include "plan/merge.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace shardproof::detail {
namespace {

// The node at the path being merged, of consecutive members whose whole trees are equal.
struct Node {
  int member;  // The first,
  int end;     // and one past the last.
  const Outline* tree;
};
using Nodes = absl::InlinedVector<Node, 1>;

enum Kind { kTensor, kValue, kDict, kList, kTuple, kKinds };

Kind kind_of(const Outline& node) {
  if (node.get_if<TensorRef>()) return kTensor;
  if (node.get_if<Outline::Dict>()) return kDict;
  if (is_value(node)) return kValue;
  return node.get_if<Outline::List>() ? kList : kTuple;
}

class Merger {
 public:
  Merger(Union& result, const std::vector<int>& ranks, Findings& findings)
      : result_(result), ranks_(ranks), findings_(findings), latest_spread_(result.tensors.size()) {
    result.spreads.reserve(result.tensors[0].size());
  }

  Outline merge_nodes(const Nodes& nodes, const Trail& trail) {
    const Kind kind = kind_of(*nodes[0].tree);
    const Node* odd = std::find_if(nodes.begin() + 1, nodes.end(),
                                   [&](const Node& node) { return kind_of(*node.tree) != kind; });
    if (odd == nodes.end()) return merge_alike(kind, nodes, trail);

    // The members disagree. Each kind is still merged, since it may hide an error that precedes.
    std::array<Nodes, kKinds> by_kind;
    for (const Node& node : nodes) by_kind[kind_of(*node.tree)].push_back(node);
    if (!by_kind[kTensor].empty() && !by_kind[kValue].empty()) {
      differ(ErrorKind::dtype_mismatch, by_kind[kTensor][0], by_kind[kValue][0], trail);
    }
    differ(ErrorKind::replica_mismatch, nodes[0], *odd, trail);
    for (const Nodes& alike : by_kind) {
      if (!alike.empty()) merge_nodes(alike, trail);
    }
    return None{};
  }

 private:
  static constexpr int kNone = -1;

  Outline merge_alike(Kind kind, const Nodes& nodes, const Trail& trail) {
    switch (kind) {
      case kTensor:
        return merge_tensors(nodes, trail);
      case kDict:
        return merge_dicts(nodes, trail);
      case kList:
        return merge_sequences<Outline::List>(nodes, trail);
      case kTuple:
        return merge_sequences<Outline::Tuple>(nodes, trail);
      default:
        return merge_values(nodes, trail);
    }
  }

  Outline merge_values(const Nodes& nodes, const Trail& trail) {
    for (const Node& node : nodes) {
      if (result_.preferred >= node.member && result_.preferred < node.end) return *node.tree;
      if (!result_.preferred && !same_value(*nodes[0].tree, *node.tree)) {
        differ(ErrorKind::replica_mismatch, nodes[0], node, trail);
      }
    }
    return *nodes[0].tree;
  }

  // Leaves that are the same tensor on every member share a spread.
  Outline merge_tensors(const Nodes& nodes, const Trail& trail) {
    size_t members = 0;
    for (const Node& node : nodes) members += node.end - node.member;
    std::vector<Holding> holdings;
    holdings.reserve(members);
    for (const auto& [first, end, tree] : nodes) {
      const int id = tree->as<TensorRef>().id;
      for (int member = first; member < end; ++member) {
        holdings.push_back({member, id, &result_.tensors[member][id]});
      }
    }
    std::vector<int>& by_tensor = latest_spread_[holdings[0].member];
    by_tensor.resize(result_.tensors[holdings[0].member].size(), kNone);
    int& latest = by_tensor[holdings[0].tensor];
    for (int id = latest; id != kNone; id = earlier_spread_[id]) {
      if (result_.spreads[id].holdings == holdings) return TensorRef{id};
    }
    earlier_spread_.push_back(std::exchange(latest, static_cast<int>(result_.spreads.size())));
    result_.spreads.push_back({quoted(trail), std::move(holdings)});
    set_tiling(latest);
    return TensorRef{latest};
  }

  // Whatever is wrong with a tiling was found for the first spread that has it.
  void set_tiling(int id) {
    Spread& spread = result_.spreads[id];
    size_t hash = 0;
    for (const Holding& holding : spread.holdings) {
      hash = hash * 31 + std::hash<const TensorSpec*>()(holding.spec);
    }
    for (auto [seen, end] = first_of_tiling_.equal_range(hash); seen != end; ++seen) {
      const Spread& other = result_.spreads[seen->second];
      if (std::ranges::equal(spread.holdings, other.holdings, {}, &Holding::spec, &Holding::spec)) {
        spread.tiling = other.tiling;
        return;
      }
    }
    first_of_tiling_.emplace(hash, id);
    spread.tiling = &result_.tilings.emplace_back(tiling_of(spread, ranks_, findings_));
  }

  Outline merge_dicts(const Nodes& nodes, const Trail& trail) {
    Outline::Dict merged;
    std::vector<Nodes> children;
    merged.reserve(nodes[0].tree->as<Outline::Dict>().size());
    children.reserve(merged.capacity());
    KeyFinder finder(merged);
    for (const Node& node : nodes) {
      size_t guess = 0;
      for (const auto& [key, child] : node.tree->as<Outline::Dict>()) {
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
      merged[i].second = merge_nodes(children[i], trail.then(merged[i].first));
    }
    return merged;
  }

  template <class Sequence>
  Outline merge_sequences(const Nodes& nodes, const Trail& trail) {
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
      merged.push_back(merge_nodes(children, trail.then(key)));
    }
  }

  void differ(ErrorKind kind, const Node& a, const Node& b, const Trail& trail) {
    findings_.add(kind, [&] {
      return quoted(trail) + " is " +
             on_ranks(summary(*a.tree), ranks_[a.member], summary(*b.tree), ranks_[b.member]);
    });
  }

  Union& result_;
  const std::vector<int>& ranks_;
  Findings& findings_;
  // Lists of the spreads with the same first holding: their heads by member and tensor, and links.
  std::vector<std::vector<int>> latest_spread_;
  std::vector<int> earlier_spread_;
  std::unordered_multimap<size_t, int> first_of_tiling_;  // By a hash of the holdings' specs.
};

// Ties the plain tensors that any member ties, each to the first of its group.
void tie_plain_tensors(Union& result) {
  std::vector<int> parent(result.spreads.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };

  std::vector<std::vector<int>> first_user(result.tensors.size());
  for (int id = 0; id < std::ssize(result.spreads); ++id) {
    if (result.spreads[id].sharded()) continue;
    for (const Holding& holding : result.spreads[id].holdings) {
      first_user[holding.member].resize(result.tensors[holding.member].size(), -1);
      int& first = first_user[holding.member][holding.tensor];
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

const Holder& Union::source_for(const HeldBox& held, int receiver) const {
  const Holder* holder = held.on_member(preferred.value_or(receiver));
  return holder ? *holder : held.holders()[0];
}

Union merge(const std::vector<std::string>& manifests, const std::vector<int>& ranks,
            std::optional<int> preferred, Findings& findings) {
  Union result;
  result.preferred = preferred;
  std::deque<Outline> trees;
  Nodes roots;
  std::string_view last_tree;
  for (int member = 0; member < std::ssize(manifests); ++member) {
    const EncodedManifest manifest(manifests[member]);
    result.tensors.push_back(manifest.decode_tensors());
    if (member == 0 || manifest.tree != last_tree) {
      roots.push_back({member, member, &trees.emplace_back(manifest.decode_tree())});
      last_tree = manifest.tree;
    }
    ++roots.back().end;
  }
  result.tree = Merger(result, ranks, findings).merge_nodes(roots, {});
  tie_plain_tensors(result);
  return result;
}

}  // namespace shardproof::detail
