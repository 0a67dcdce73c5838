// Describes which ranks hold which boxes of one tensor.
//
// The ranks of an operation are its members, numbered from 0 in the group's order. Everything here
// points into the members' TensorSpecs, which must outlive it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"

namespace shardproof::detail {

// The tensor that one member has at the global tensor's path.
struct MemberTensor {
  int member;
  int tensor;  // Its id in that member's manifest.
  const TensorSpec* spec;

  bool operator==(const MemberTensor&) const = default;
};

// Where one member keeps its copy of a box.
struct Holder {
  int member;
  int member_tensor;  // A position in GlobalTensor::member_tensors.
  int shard;
  int replica;  // The member's Role::replica.
  const Piece* piece;
};

// One of the distinct boxes of a global tensor, with all the members that hold it.
class HeldBox {
 public:
  // There must be at least one holder, and they must be in order of member.
  explicit HeldBox(absl::InlinedVector<Holder, 1> holders);

  const Box& box() const { return holders_[0].piece->box; }
  const absl::InlinedVector<Holder, 1>& holders() const { return holders_; }

  // These return the first holder on that member or in that replica, or null.
  const Holder* on_member(int member) const;
  const Holder* in_replica(int replica) const;

 private:
  absl::InlinedVector<Holder, 1> holders_;
  // Positions in `holders_`, sorted by replica. Empty if `holders_` is in that order already.
  std::vector<int> by_replica_;
};

// How a global tensor is divided among the members. It depends only on their specs, so global
// tensors with the same specs share one.
struct Tiling {
  // The boxes of each term. A partial tensor is the sum of its terms, and any other has just one.
  // Each term's boxes tile the whole tensor.
  std::vector<std::vector<HeldBox>> terms;
  bool sharded = false;            // Whether any member's tensor is sharded.
  std::optional<int> meta_member;  // The first member that has it on the meta device.
};

// One tensor of the merged state, with every member's share of it.
struct GlobalTensor {
  std::string path;                          // Quoted, for messages.
  std::vector<MemberTensor> member_tensors;  // In order of member; never empty.
  const Tiling* tiling = nullptr;

  Dtype dtype() const { return member_tensors[0].spec->dtype; }
  const Shape& shape() const { return member_tensors[0].spec->shape; }
  const std::vector<std::vector<HeldBox>>& terms() const { return tiling->terms; }
  bool sharded() const { return tiling->sharded; }
  std::optional<int> meta_member() const { return tiling->meta_member; }

  // Where `part`, which lies inside the holder's box, is in the holder's local tensors.
  Region region(const Holder& holder, const Box& part) const {
    return {member_tensors[holder.member_tensor].tensor, holder.shard,
            local_box(part, *holder.piece)};
  }
};

// Computes the tiling of a global tensor whose `tiling` is not set yet. Adds an error if the
// members disagree on its shape or dtype, if their boxes do not tile it, or if it is a sum that
// cannot be added up. The result must then not be used. `ranks` has each member's global rank.
Tiling tiling_of(const GlobalTensor& global, const std::vector<int>& ranks, ErrorCollector& errors);

// For messages: "<a> on rank 0, but <b> on rank 1".
std::string on_ranks(const std::string& a, int rank_a, const std::string& b, int rank_b);

}  // namespace shardproof::detail
