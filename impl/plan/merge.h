// Turns the outline of all members into the one state that they hold between them, as
// docs/contract.md defines it. Every member that merges the same outline gets the same result.
//
// Two checks need more than the outline has: whether boxes that follow no mesh tile their tensor
// (plan/tiling.h), and whether replicas are equal (plan/replica_check.h, plan/values.h).
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error_collector.h"
#include "plan/outline.h"

namespace shardproof::detail {

// One tensor of the merged state.
struct GlobalTensor {
  enum class Layout {
    regular,    // Its members fill one mesh, so their boxes are known and are sure to tile it.
    irregular,  // Each member must say which boxes it holds.
    refused,    // The members disagree so far that their boxes cannot be compared.
  };

  int node;                // Where it first occurs in the outline.
  const TensorForm* form;  // As its first member describes it.
  const MemberList* members;
  Layout layout = Layout::regular;
  bool sharded = false;            // Whether any member's tensor is sharded.
  std::optional<int> meta_member;  // The first member that has it on the meta device.

  Dtype dtype() const { return form->dtype; }
  const Shape& shape() const { return form->shape; }
};

// All the members' states as one. It can be moved but not copied, since its parts point into each
// other.
struct MergedState {
  MergedState() = default;
  MergedState(MergedState&&) noexcept = default;
  MergedState& operator=(MergedState&&) = default;

  std::vector<int> ranks;  // Each member's global rank.
  Outline outline;
  // Its TensorRefs index `global_tensors`. In place of each non-tensor leaf, it has an integer that
  // indexes `value_nodes`.
  TreeSpec tree;
  // Where plain tensors are tied, the tree refers only to the first. The others are still listed
  // here, because their replicas must be compared too.
  std::vector<GlobalTensor> global_tensors;
  std::vector<int> distinct;     // The ids of the global tensors that the tree refers to.
  std::vector<int> value_nodes;  // Where each non-tensor leaf is in the outline.
  std::vector<int> leaf_ids;     // For each leaf of the outline, its position in one of those two.

  int size() const { return static_cast<int>(ranks.size()); }
  const MemberList& members_with_value(int value) const;
  // For messages.
  std::string quoted_path(const GlobalTensor& global) const;
};

// Takes the encoded outline of all members. Adds an error for every disagreement that it shows.
MergedState merge(std::string_view outline, const std::vector<int>& ranks, ErrorCollector& errors);

// Adds `unsupported` if any member has a meta tensor.
void refuse_meta_tensors(const MergedState& merged, ErrorCollector& errors);

// One box of a global tensor that this member holds.
struct OwnPiece {
  int tensor;  // The global tensor's id.
  int shard;
  int piece;  // A position in that shard's `pieces`.
};

// Where the merged state's leaves are in one member's manifest.
struct OwnLeaves {
  static constexpr int kNone = -1;

  OwnLeaves() = default;
  // The member's outline must have gone into `merged`.
  OwnLeaves(const MergedState& merged, const Manifest& manifest, int member,
            Leaves leaves = Leaves::all);
  // For a member that has no part in it.
  OwnLeaves(const MergedState& merged, int member);

  int member = 0;
  TensorSpecs specs;
  std::vector<int> tensors;   // For each global tensor, its id in the manifest, or kNone.
  std::vector<int> in_order;  // The global tensor at each outlined leaf, in the tree's order.
  // For each non-tensor leaf, its position among the manifest's in the tree's order, or kNone.
  std::vector<int> values;

  const TensorSpec& spec(int global) const { return specs[tensors[global]]; }
  const Box& box(const OwnPiece& own) const;
  // Where `part`, which lies inside the piece's box, is in the member's local tensors.
  Region region(const OwnPiece& own, const Box& part) const;
};

// For messages: "<a> on rank 0, but <b> on rank 1".
std::string on_ranks(const std::string& a, int rank_a, const std::string& b, int rank_b);

}  // namespace shardproof::detail
