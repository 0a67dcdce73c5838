// An outline says what a run of members hold between them: each path once, with the members that
// have it. It has no boxes and no non-tensor values, so members that hold different shards of one
// model have the same outline but for their positions on the mesh.
//
// The members combine their outlines in pairs (Rounds::all_reduce). So none reads every member's
// manifest, and the result grows with the number of keys plus the number of members.
#pragma once

#include <absl/container/inlined_vector.h>

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plan/manifest.h"

namespace shardproof::detail {

enum class NodeType { tensor, value, dict, list, tuple };

// `value` is any non-tensor leaf.
NodeType type_of(const TreeSpec& node);

// The part of a TensorSpec that does not depend on the member.
struct TensorForm {
  Dtype dtype;
  Shape shape;
  bool sharded;
  bool is_meta;
  int terms;
  // Absent if the member's boxes follow from no mesh. A plain tensor has a mesh of no axes.
  std::optional<MeshAxes> axes;
};

struct MeshMember {
  int member;
  int position;  // As in MeshShard; 0 without a mesh.
  int replica;   // As in Role.
};
using MemberList = std::vector<MeshMember>;  // In order of member; never empty.

struct Outline {
  static constexpr int kNone = -1;

  // Some members that describe a node alike.
  struct Variant {
    int members;       // A position in `member_lists`.
    int form = kNone;  // For a tensor, a position in `forms`.
    int tie = kNone;   // For a tensor, the first node at which these members have it.

    bool operator==(const Variant&) const = default;
  };

  struct Node {
    int parent;  // kNone at the root.
    Key key;
    NodeType type;
    std::string summary;  // For messages: what the first member has here, unless it is a tensor.
    absl::InlinedVector<Variant, 1> variants;  // In the order of their first members.
    // Where members disagree on the type, each type has a node. This is the next at the same path.
    int rival = kNone;
  };

  std::vector<Node> nodes;  // A node comes after its parent and its earlier siblings.
  std::vector<TensorForm> forms;
  std::deque<MemberList> member_lists;

  Path path_of(int node) const;
};

// The leaves that an outline has. With only the sharded ones, lists count as dicts keyed by
// position, so that the remaining items keep their paths.
enum class Leaves { all, sharded };

bool holds_sharded(const TreeSpec& node, const TensorSpecs& tensors);

// Calls `visit(node, parent, key, type)` for each node of a manifest that its outline has, parents
// first. `parent` is what it returned for the parent.
template <class Visit>
void for_each_outlined(const Manifest& manifest, Leaves leaves, const Visit& visit,
                       const TreeSpec* node = nullptr, int parent = Outline::kNone,
                       const Key& key = {}) {
  const TreeSpec& own = node ? *node : manifest.tree;
  NodeType type = type_of(own);
  if (leaves == Leaves::sharded) {
    const bool is_kept = holds_sharded(own, manifest.tensors);
    if (node && !is_kept) return;
    if (type != NodeType::tensor || !is_kept) type = NodeType::dict;
  }
  const int number = visit(own, parent, key, type);
  if (type == NodeType::tensor || type == NodeType::value) return;
  for_each_child(own, [&](const Key& next, const TreeSpec& child) {
    for_each_outlined(manifest, leaves, visit, &child, number, next);
  });
}

// Returns the encoded outline of one member.
std::string outline_of(const Manifest& manifest, int member, Leaves leaves = Leaves::all);

// Takes and returns encoded outlines, of which an empty one stands for members that take no part.
// It finds no errors; `merge` (plan/merge.h) does.
std::string combine_outlines(std::string_view earlier, std::string_view later);

Outline decode_outline(std::string_view bytes);

// Looks up nodes, which must outlive it and may be appended to between calls. Members mostly have
// their keys in the same order, so it builds a hash table only once they do not.
class NodeFinder {
 public:
  explicit NodeFinder(const std::vector<Outline::Node>& nodes) : nodes_(nodes) {}

  // Returns the node of that type at the path. Failing that, returns the last node of another type
  // there, or Outline::kNone.
  int find(int parent, const Key& key, NodeType type);

 private:
  struct Hash {
    size_t operator()(const std::pair<int, Key>& place) const {
      return std::hash<Key>()(place.second) * 31 + place.first;
    }
  };

  const std::vector<Outline::Node>& nodes_;
  std::unordered_map<std::pair<int, Key>, int, Hash> first_at_;
  int indexed_ = 0;
  int guess_ = 0;
};

}  // namespace shardproof::detail
