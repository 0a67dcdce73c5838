// Where the boxes of one global tensor are, across the members of an operation.
#pragma once

#include <absl/container/inlined_vector.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"

namespace shardproof::detail {

// One member's leaf. Members are numbered from 0, in the group's order.
struct Holding {
  int member;
  int tensor;  // In that member's manifest.
  const TensorSpec* spec;

  bool operator==(const Holding&) const = default;
};

struct Holder {
  int member;
  int holding;  // A position in the spread's holdings.
  int shard;
  int replica;
  const Piece* piece;
};

// A distinct box, and all who hold it.
class HeldBox {
 public:
  explicit HeldBox(absl::InlinedVector<Holder, 1> holders);  // At least one, in the members' order.

  const Box& box() const { return holders_[0].piece->box; }
  const absl::InlinedVector<Holder, 1>& holders() const { return holders_; }

  // The first such holder, or null.
  const Holder* on_member(int member) const;
  const Holder* in_replica(int replica) const;

 private:
  absl::InlinedVector<Holder, 1> holders_;
  std::vector<int> by_replica_;  // Positions in `holders_`; empty if that is their order too.
};

// What follows from the holdings' specs alone, so that spreads of the same kinds share it.
struct Tiling {
  std::vector<std::vector<HeldBox>> terms;  // The tensor is their sum; each tiles it.
  bool sharded = false;                     // On any member.
  std::optional<int> meta_member;           // The first on which it has no data.
};

// Points into the members' manifests.
struct Spread {
  std::string path;  // Quoted, for messages.
  std::vector<Holding> holdings;
  const Tiling* tiling = nullptr;

  Dtype dtype() const { return holdings[0].spec->dtype; }
  const Shape& shape() const { return holdings[0].spec->shape; }
  const std::vector<std::vector<HeldBox>>& terms() const { return tiling->terms; }
  bool sharded() const { return tiling->sharded; }
  std::optional<int> meta_member() const { return tiling->meta_member; }

  // Where `part` of a held box is in that holder's memory.
  Region region(const Holder& holder, const Box& part) const {
    return {holdings[holder.holding].tensor, holder.shard, local_box(part, *holder.piece)};
  }
};

// Of a spread that has none yet. `ranks` has each member's global rank. The result is fit for use
// only if nothing was found.
Tiling tiling_of(const Spread& spread, const std::vector<int>& ranks, Findings& findings);

// For messages: "<a> on rank 0, but <b> on rank 1".
std::string on_ranks(const std::string& a, int rank_a, const std::string& b, int rank_b);

}  // namespace shardproof::detail
