// Routes the boxes of spread-out tensors to the members that want them, and sums partial ones.
#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "plan/merge.h"
#include "transport/collective.h"
#include "transport/exchange.h"

namespace shardproof::detail {

// For a party that is the whole group. All members add the same things in the same order.
class Assembly {
 public:
  // Whose copy of a box a member gets. It must answer alike on all members.
  using Choice = std::function<const Holder&(const HeldBox& held, int receiver)>;

  // `own` is the memory behind this member's manifest.
  Assembly(const Party& party, const Views& own, Choice choice);

  // Takes each box from where the union says.
  Assembly(const Party& party, const Views& own, const Union& merged);

  // Each of the `receivers` gets the box `wanted`. `target` is where this member wants it, and null
  // if it is not one of them.
  void add(const Spread& spread, const Box& wanted, std::span<const int> receivers,
           const View* target);

  void add_local_copy(View target, View source);

  Exchange finish() { return {party_.transport(), std::move(phases_)}; }

 private:
  const Party& party_;
  const Views& own_;
  Choice choice_;
  std::vector<Traffic> phases_;  // One for each term.
};

}  // namespace shardproof::detail
