// Builds the Exchange that brings boxes of global tensors from the ranks that hold them to the
// ranks that want them, and that sums the terms of partial tensors on the way.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "plan/merge.h"
#include "transport/collective.h"
#include "transport/exchange.h"

namespace shardproof::detail {

// The collective must span the whole group, and all its members must add the same boxes in the same
// order. The constructors' references must outlive the builder.
class ExchangeBuilder {
 public:
  // Chooses the holder from which a member gets a box. It must answer alike on all members.
  using ChooseHolder = std::function<const Holder&(const HeldBox& held, int receiver)>;

  // `own` is the memory of this member's tensors.
  ExchangeBuilder(const Collective& collective, const Views& own, ChooseHolder choose);

  // Chooses holders with MergedState::source_for.
  ExchangeBuilder(const Collective& collective, const Views& own, const MergedState& merged);

  // Each member in `receivers` gets the box `wanted`. `target` is the view that this member
  // receives it into, or null if it is not a receiver.
  void add(const GlobalTensor& global, const Box& wanted, std::span<const int> receivers,
           const View* target);

  void add_local_copy(View target, View source);

  Exchange finish() { return {collective_.transport(), std::move(phases_)}; }

 private:
  const Collective& collective_;
  const Views& own_;
  ChooseHolder choose_;
  std::vector<Traffic> phases_;  // Phase n moves the n-th term of each tensor.
};

}  // namespace shardproof::detail
