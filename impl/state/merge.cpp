#include "state/merge.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace shardproof::detail {
namespace {

// One member's node at the path being merged.
struct Node {
  int member;
  const Outline* tree;
};
using Nodes = std::vector<Node>;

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
      : result_(result), ranks_(ranks), findings_(findings) {
    result.spreads.reserve(result.manifests[0].tensors.size());
    spreads_.reserve(result.spreads.capacity());
  }

  Outline merge_nodes(const Nodes& nodes, const Trail& trail) {
    const Kind kind = kind_of(*nodes[0].tree);
    const auto odd = std::find_if(nodes.begin() + 1, nodes.end(),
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
      if (node.member == result_.preferred) return *node.tree;
      if (!result_.preferred && !same_value(*nodes[0].tree, *node.tree)) {
        differ(ErrorKind::replica_mismatch, nodes[0], node, trail);
      }
    }
    return *nodes[0].tree;
  }

  // Leaves that are the same tensor on every member share a spread.
  Outline merge_tensors(const Nodes& nodes, const Trail& trail) {
    std::vector<Holding> holdings;
    holdings.reserve(nodes.size());
    for (const auto& [member, tree] : nodes) {
      const int id = tree->as<TensorRef>().id;
      holdings.push_back({member, id, &result_.manifests[member].tensors[id]});
    }
    for (auto [seen, end] = spreads_.equal_range(holdings[0].spec); seen != end; ++seen) {
      if (result_.spreads[seen->second].holdings == holdings) return TensorRef{seen->second};
    }
    const int id = static_cast<int>(result_.spreads.size());
    spreads_.emplace(holdings[0].spec, id);
    result_.spreads.push_back(
        spread_of(quoted(trail.path()), std::move(holdings), ranks_, findings_));
    return TensorRef{id};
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
          children.emplace_back().reserve(std::min<size_t>(nodes.size(), 8));
        }
        children[position].push_back({node.member, &child});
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
    for (int64_t i = 0;; ++i) {
      Nodes children;
      for (const auto& [member, tree] : nodes) {
        const auto& items = tree->template as<Sequence>();
        if (i < std::ssize(items)) children.push_back({member, &items[i]});
      }
      if (children.empty()) return merged;
      const Key key(i);
      merged.push_back(merge_nodes(children, trail.then(key)));
    }
  }

  void differ(ErrorKind kind, const Node& a, const Node& b, const Trail& trail) {
    findings_.add(kind, [&] {
      return quoted(trail.path()) + " is " +
             on_ranks(summary(*a.tree), ranks_[a.member], summary(*b.tree), ranks_[b.member]);
    });
  }

  Union& result_;
  const std::vector<int>& ranks_;
  Findings& findings_;
  std::pmr::monotonic_buffer_resource arena_;
  // By their first holding.
  std::pmr::unordered_multimap<const TensorSpec*, int> spreads_{&arena_};
};

// Ties the plain tensors that any member ties, each to the first of its group.
void tie_plain_tensors(Union& result) {
  std::vector<int> parent(result.spreads.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };

  std::vector<std::vector<int>> first_user;
  first_user.reserve(result.manifests.size());
  for (const Manifest& manifest : result.manifests) {
    first_user.emplace_back(manifest.tensors.size(), -1);
  }
  for (int id = 0; id < std::ssize(result.spreads); ++id) {
    if (result.spreads[id].sharded) continue;
    for (const Holding& holding : result.spreads[id].holdings) {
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

Union merge(std::vector<Manifest> manifests, const std::vector<int>& ranks,
            std::optional<int> preferred, Findings& findings) {
  Union result;
  result.manifests = std::move(manifests);
  result.preferred = preferred;
  Nodes roots;
  for (int member = 0; member < std::ssize(result.manifests); ++member) {
    roots.push_back({member, &result.manifests[member].tree});
  }
  result.tree = Merger(result, ranks, findings).merge_nodes(roots, {});
  tie_plain_tensors(result);
  return result;
}

std::vector<Manifest> decode_manifests(const std::vector<std::string>& encoded) {
  std::vector<Manifest> manifests;
  manifests.reserve(encoded.size());
  for (const std::string& bytes : encoded) manifests.push_back(decode_manifest(bytes));
  return manifests;
}

}  // namespace shardproof::detail
