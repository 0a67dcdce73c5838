// Builds the Exchange that brings boxes of global tensors from the ranks that hold them to the
// ranks that want them, and that sums the terms of partial tensors on the way.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "plan/tiling.h"
#include "transport/collective.h"
#include "transport/exchange.h"

namespace shardproof::detail {

// The collective must span the whole group, and all its members must add the same boxes in the same
// order. The constructors' references must outlive the builder.
class ExchangeBuilder {
 public:
  // Chooses the holder from which a member gets a box. It must answer alike on all members.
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

  void add_local_copy(View target, View source);

  Exchange finish() { return {collective_.transport(), std::move(phases_)}; }

 private:
  const Collective& collective_;
  const OwnLeaves& own_;
  const Views& views_;
  ChooseHolder choose_;
  std::vector<Traffic> phases_;  // Phase n moves the n-th term of each tensor.
};

}  // namespace shardproof::detail
