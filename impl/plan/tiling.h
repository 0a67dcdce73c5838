// Lists which members hold which boxes of a global tensor.
//
// Such a list grows with the number of members, so a member makes only those that it needs. That of
// a regular tensor follows from its mesh. For an irregular one, its members send their boxes.
#pragma once

#include <absl/container/inlined_vector.h>

#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "plan/merge.h"
#include "plan/rounds.h"

namespace shardproof::detail {

// Where one member keeps its copy of a box.
struct Holder {
  int member;
  int shard;
  int piece;    // A position in that shard's `pieces`.
  int replica;  // The member's Role::replica.
};

// One of the distinct boxes of a global tensor, with all the members that hold it.
class HeldBox {
 public:
  // There must be at least one holder, and they must be in order of member.
  HeldBox(Box box, absl::InlinedVector<Holder, 1> holders);

  const Box& box() const { return box_; }
  const absl::InlinedVector<Holder, 1>& holders() const { return holders_; }

  // These return the first holder on that member or in that replica, or null.
  const Holder* on_member(int member) const;
  const Holder* in_replica(int replica) const;

  // The holder on that member or, if there is none, the first.
  const Holder& preferring(int member) const;

 private:
  Box box_;
  absl::InlinedVector<Holder, 1> holders_;
  // Positions in `holders_`, sorted by replica. Empty if `holders_` is in that order already.
  std::vector<int> by_replica_;
};

// The boxes of each term, in rising order. A partial tensor is the sum of its terms, and any other
// has just one. Each term's boxes tile the whole tensor.
using Tiling = std::vector<std::vector<HeldBox>>;

// The ids of the irregular tensors, in rising order.
std::vector<int> irregular_tensors(const MergedState& merged);

// Encodes this member's boxes of those tensors, for Tilings::add.
std::string encode_boxes(const OwnLeaves& own, const std::vector<int>& tensors);

// The same for each member, of the tensors that it owns (plan/rounds.h).
Rounds::Messages boxes_for_owners(const OwnLeaves& own, const std::vector<int>& tensors,
                                  int members);

// The tilings that one member knows. Tensors that are divided alike share one. Every call must be
// given the same merged state.
class Tilings {
 public:
  // Takes each member's encoded boxes of those tensors. Adds `shape_mismatch` if they do not tile.
  void add(const MergedState& merged, const std::vector<int>& tensors,
           const Rounds::Messages& boxes, ErrorCollector& errors);

  // The tensor must be regular, or have been added. The result lasts as long as this object.
  const Tiling& of(const MergedState& merged, int tensor);

 private:
  std::deque<Tiling> tilings_;
  std::map<std::pair<const TensorForm*, const MemberList*>, const Tiling*> regular_;
  std::unordered_map<int, const Tiling*> irregular_;
};

}  // namespace shardproof::detail
