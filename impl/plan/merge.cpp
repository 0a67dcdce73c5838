#include "plan/merge.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace shardproof::detail {
namespace {

class Merger {
 public:
  Merger(MergedState& result, ErrorCollector& errors)
      : result_(result),
        outline_(result.outline),
        errors_(errors),
        first_child_(outline_.nodes.size(), kNone),
        next_sibling_(outline_.nodes.size(), kNone),
        latest_global_(outline_.nodes.size(), kNone) {
    result.leaf_ids.assign(outline_.nodes.size(), kNone);
    result.global_tensors.reserve(outline_.nodes.size());
    std::vector<bool> is_rival(outline_.nodes.size());
    for (const Outline::Node& node : outline_.nodes) {
      if (node.rival != kNone) is_rival[node.rival] = true;
    }
    for (int node = static_cast<int>(outline_.nodes.size()) - 1; node > 0; --node) {
      if (is_rival[node]) continue;
      next_sibling_[node] = std::exchange(first_child_[outline_.nodes[node].parent], node);
    }
  }

  // Merges the nodes at one path, of which `first` is the first.
  TreeSpec merge_path(int first) {
    if (outline_.nodes[first].rival == kNone) return merge_node(first);

    // The members disagree on the node's type. The node of each type is still merged, since it may
    // hold an error that takes precedence over this one.
    std::map<NodeType, int> by_type;
    for (int node = first; node != kNone; node = outline_.nodes[node].rival) {
      by_type[outline_.nodes[node].type] = node;
    }
    if (by_type.contains(NodeType::tensor) && by_type.contains(NodeType::value)) {
      differ(ErrorKind::dtype_mismatch, by_type[NodeType::tensor], by_type[NodeType::value]);
    }
    differ(ErrorKind::replica_mismatch, first, outline_.nodes[first].rival);
    for (const auto& [type, node] : by_type) merge_node(node);
    return None{};
  }

 private:
  static constexpr int kNone = Outline::kNone;

  TreeSpec merge_node(int node) {
    switch (outline_.nodes[node].type) {
      case NodeType::tensor:
        return TensorRef{result_.leaf_ids[node] = global_at(node)};
      case NodeType::value:
        result_.leaf_ids[node] = static_cast<int>(result_.value_nodes.size());
        result_.value_nodes.push_back(node);
        return int64_t{result_.leaf_ids[node]};
      case NodeType::list:
        return merge_items<TreeSpec::List>(node);
      case NodeType::tuple:
        return merge_items<TreeSpec::Tuple>(node);
      default:
        TreeSpec::Dict dict;
        dict.reserve(child_count_of(node));
        for (int child = first_child_[node]; child != kNone; child = next_sibling_[child]) {
          dict.emplace_back(outline_.nodes[child].key, merge_path(child));
        }
        return dict;
    }
  }

  size_t child_count_of(int node) const {
    size_t count = 0;
    for (int child = first_child_[node]; child != kNone; child = next_sibling_[child]) ++count;
    return count;
  }

  template <class Sequence>
  TreeSpec merge_items(int node) {
    Sequence items;
    items.reserve(child_count_of(node));
    for (int child = first_child_[node]; child != kNone; child = next_sibling_[child]) {
      items.push_back(merge_path(child));
    }
    return items;
  }

  // Leaves that are tied on every member have equal variants, and get the same global tensor.
  int global_at(int node) {
    const auto& variants = outline_.nodes[node].variants;
    int& latest = latest_global_[variants[0].tie];
    for (int id = latest; id != kNone; id = earlier_global_[id]) {
      if (outline_.nodes[result_.global_tensors[id].node].variants == variants) return id;
    }
    earlier_global_.push_back(
        std::exchange(latest, static_cast<int>(result_.global_tensors.size())));
    GlobalTensor& global = result_.global_tensors.emplace_back(
        GlobalTensor{node, &outline_.forms[variants[0].form], members_of(node)});
    for (const Outline::Variant& variant : variants) {
      const TensorForm& form = outline_.forms[variant.form];
      global.sharded |= form.sharded;
      if (form.is_meta && !global.meta_member) global.meta_member = first_member(variant);
      if (&form != global.form) global.layout = GlobalTensor::Layout::irregular;
    }
    if (global.layout == GlobalTensor::Layout::regular && !fills_mesh(global)) {
      global.layout = GlobalTensor::Layout::irregular;
    }
    if (!check_agreement(global)) global.layout = GlobalTensor::Layout::refused;
    return latest;
  }

  const MemberList* members_of(int node) {
    const auto& variants = outline_.nodes[node].variants;
    if (variants.size() == 1) return &outline_.member_lists[variants[0].members];
    Shape lists;
    for (const Outline::Variant& variant : variants) lists.push_back(variant.members);
    const MemberList*& known = unions_[lists];
    if (known) return known;
    MemberList all;
    for (const int64_t list : lists) {
      all.insert(all.end(), outline_.member_lists[list].begin(), outline_.member_lists[list].end());
    }
    std::ranges::sort(all, {}, &MeshMember::member);
    return known = &outline_.member_lists.emplace_back(std::move(all));
  }

  bool fills_mesh(const GlobalTensor& global) {
    if (!global.form->axes) return false;
    const auto [entry, is_new] = positions_taken_.try_emplace(global.members);
    if (is_new) {
      std::vector<int> positions;
      for (const MeshMember& member : *global.members) positions.push_back(member.position);
      std::ranges::sort(positions);
      entry->second = std::ranges::unique(positions).begin() - positions.begin();
    }
    return entry->second == position_count(*global.form->axes);
  }

  // Returns whether the members agree well enough for their boxes to be compared.
  bool check_agreement(const GlobalTensor& global) {
    const TensorForm& a = *global.form;
    for (const Outline::Variant& variant : outline_.nodes[global.node].variants) {
      const TensorForm& b = outline_.forms[variant.form];
      const auto contrast = [&](const char* verb, const std::string& one, const std::string& two) {
        return result_.quoted_path(global) + verb +
               on_ranks(one, result_.ranks[global.members->front().member], two,
                        result_.ranks[first_member(variant)]);
      };
      if (a.shape != b.shape) {
        errors_.add(ErrorKind::shape_mismatch,
                    [&] { return contrast(" has shape ", to_text(a.shape), to_text(b.shape)); });
        return false;
      }
      if (a.terms != b.terms) {
        errors_.add(ErrorKind::shape_mismatch, [&] {
          return contrast(" is a sum of ", std::to_string(a.terms) + " terms",
                          std::to_string(b.terms));
        });
        return false;
      }
      if (a.dtype != b.dtype) {
        errors_.add(ErrorKind::dtype_mismatch, [&] {
          return contrast(" is ", std::string(a.dtype->name), std::string(b.dtype->name));
        });
      }
    }
    if (a.terms > 1 && a.dtype->summed_as.empty() && !global.meta_member) {
      errors_.add(ErrorKind::unsupported, [&] {
        return result_.quoted_path(global) + " is a partial sum, but " +
               std::string(a.dtype->name) + " has no addition";
      });
    }
    return true;
  }

  int first_member(const Outline::Variant& variant) const {
    return outline_.member_lists[variant.members].front().member;
  }

  void differ(ErrorKind kind, int a, int b) {
    const auto text = [&](int node) {
      const Outline::Node& found = outline_.nodes[node];
      return found.type == NodeType::tensor ? summary(TensorRef{}) : found.summary;
    };
    const auto rank = [&](int node) {
      return result_.ranks[first_member(outline_.nodes[node].variants[0])];
    };
    errors_.add(kind, [&] {
      return quoted(outline_.path_of(a)) + " is " + on_ranks(text(a), rank(a), text(b), rank(b));
    });
  }

  MergedState& result_;
  Outline& outline_;
  ErrorCollector& errors_;
  std::vector<int> first_child_;
  std::vector<int> next_sibling_;
  // Linked lists of the global tensors whose first members tie them to the same node. The first
  // vector has each list's head, by that node, and the second each global tensor's successor.
  std::vector<int> latest_global_;
  std::vector<int> earlier_global_;
  std::map<Shape, const MemberList*> unions_;
  std::unordered_map<const MemberList*, int64_t> positions_taken_;
};

bool share_a_member(const MemberList& a, const MemberList& b) {
  return std::ranges::any_of(a, [&](const MeshMember& one) {
    return std::ranges::binary_search(b, one.member, {}, &MeshMember::member);
  });
}

// Unsharded tensors that any member ties are tied in the merged state. This finds their groups by
// union-find, and makes the tree refer to the first of each group.
void tie_plain_tensors(MergedState& result) {
  std::vector<int> parent(result.global_tensors.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  const auto unite = [&](int a, int b) {
    const auto [low, high] = std::minmax({root(a), root(b)});
    parent[high] = low;
  };

  // A member may tie plain tensors to one that another member shards, which then links none of
  // them. These are such tensors, with the members that tie them, by that one's node.
  std::multimap<int, std::pair<int, const MemberList*>> tied_to_sharded;
  for (int id = 0; id < std::ssize(result.global_tensors); ++id) {
    if (result.global_tensors[id].sharded) continue;
    for (const auto& variant : result.outline.nodes[result.global_tensors[id].node].variants) {
      const int first = result.leaf_ids[variant.tie];
      if (!result.global_tensors[first].sharded) {
        unite(id, first);
        continue;
      }
      const MemberList& members = result.outline.member_lists[variant.members];
      for (auto [other, end] = tied_to_sharded.equal_range(variant.tie); other != end; ++other) {
        if (share_a_member(members, *other->second.second)) unite(id, other->second.first);
      }
      tied_to_sharded.insert({variant.tie, {id, &members}});
    }
  }

  for_each_tensor(result.tree, [&](TensorRef& ref) { ref.id = root(ref.id); });
  for (int id = 0; id < std::ssize(parent); ++id) {
    if (parent[id] == id) result.distinct.push_back(id);
  }
}

}  // namespace

const MemberList& MergedState::members_with_value(int value) const {
  return outline.member_lists[outline.nodes[value_nodes[value]].variants[0].members];
}

std::string MergedState::quoted_path(const GlobalTensor& global) const {
  return quoted(outline.path_of(global.node));
}

MergedState merge(std::string_view outline, const std::vector<int>& ranks, ErrorCollector& errors) {
  MergedState result;
  result.ranks = ranks;
  result.outline = decode_outline(outline);
  result.tree = Merger(result, errors).merge_path(0);
  tie_plain_tensors(result);
  return result;
}

void refuse_meta_tensors(const MergedState& merged, ErrorCollector& errors) {
  for (const GlobalTensor& global : merged.global_tensors) {
    if (!global.meta_member) continue;
    errors.add(ErrorKind::unsupported, [&] {
      return merged.quoted_path(global) + " is a meta tensor on rank " +
             std::to_string(merged.ranks[*global.meta_member]) + ", and has no data";
    });
  }
}

OwnLeaves::OwnLeaves(const MergedState& merged, int member)
    : member(member),
      tensors(merged.global_tensors.size(), kNone),
      values(merged.value_nodes.size(), kNone) {}

OwnLeaves::OwnLeaves(const MergedState& merged, const Manifest& manifest, int member, Leaves leaves)
    : OwnLeaves(merged, member) {
  specs = manifest.tensors;
  NodeFinder finder(merged.outline.nodes);
  int values_seen = 0;
  for_each_outlined(
      manifest, leaves, [&](const TreeSpec& node, int parent, const Key& key, NodeType type) {
        const int found = finder.find(parent, key, type);
        if (type == NodeType::tensor) {
          tensors[in_order.emplace_back(merged.leaf_ids.at(found))] = node.as<TensorRef>().id;
        } else if (type == NodeType::value) {
          values[merged.leaf_ids.at(found)] = values_seen++;
        }
        return found;
      });
}

const Box& OwnLeaves::box(const OwnPiece& own) const {
  return spec(own.tensor).shards[own.shard].pieces[own.piece].box;
}

Region OwnLeaves::region(const OwnPiece& own, const Box& part) const {
  return {tensors[own.tensor], own.shard,
          local_box(part, spec(own.tensor).shards[own.shard].pieces[own.piece])};
}

std::string on_ranks(const std::string& a, int rank_a, const std::string& b, int rank_b) {
  return a + " on rank " + std::to_string(rank_a) + ", but " + b + " on rank " +
         std::to_string(rank_b);
}

}  // namespace shardproof::detail
