// Builds the Exchange that brings boxes of global tensors from the ranks that hold them to the
// ranks that want them, and that sums the terms of partial tensors on the way.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "plan/tiling.h"
#include "transport/collective.h"
#include "transport/exchange.h"

namespace shardproof::detail {

// The collective must span the whole group, and all its members must add the same boxes in the same
// order. The constructors' references must outlive the builder.
class ExchangeBuilder {
 public:
  // Chooses the holder from which a member gets a box. It must answer alike on all members, and
  // for all tensors with the same tiling.
  using ChooseHolder = std::function<const Holder&(const HeldBox& held, int receiver)>;

  // `views` is the memory of this member's tensors.
  ExchangeBuilder(const Collective& collective, const OwnLeaves& own, const Views& views,
                  ChooseHolder choose);

  // Chooses the preferred member if there is one, and otherwise the receiver itself. If that member
  // does not hold the box, the first that does.
  static ChooseHolder preferring(std::optional<int> preferred);

  // Each member in `receivers` gets the box `wanted` of a global tensor. `target` is the view that
  // this member receives it into, or null if it is not a receiver.
  void add(int tensor, const Tiling& tiling, const Box& wanted, std::span<const int> receivers,
           const View* target);

  void add_local_copy(const View& target, const View& source);

  Exchange finish();

 private:
  // One part that this member sends or receives.
  struct Move {
    ViewList* list;
    std::optional<int> own_shard;  // Set if it is sent. Otherwise it is a part of the target.
    PartAppender part;
  };
  // The moves of one call of `add`, which serve again for a tensor that is divided alike.
  struct Moves {
    int own_spec = OwnLeaves::kNone;
    Box wanted;
    std::vector<int> receivers;
    std::vector<Move> list;
  };

  std::vector<Move> plan_moves(int tensor, const Tiling& tiling, const Box& wanted,
                               std::span<const int> receivers, bool is_receiver);

  const Collective& collective_;
  const OwnLeaves& own_;
  const Views& views_;
  ChooseHolder choose_;
  std::deque<Traffic> phases_;  // Phase n moves the n-th term of each tensor.
  std::unordered_map<const Tiling*, Moves> latest_moves_;
  ViewList targets_;
};

}  // namespace shardproof::detail
