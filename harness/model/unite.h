// The union of the ranks' states, which `consolidate` returns and `save` writes.
#pragma once

#include "model/world.h"

namespace harness {

// With whole tensors on the CPU. With `replicas_from`, that rank's values win and none are
// compared. Meaningless after a refusal.
State unite(const RankStates& states, std::optional<int> replicas_from, Refusals& refusals);

// Of a state that every member holds.
State unite(const World& world, const Name& name, std::optional<int> replicas_from,
            Refusals& refusals);

}  // namespace harness
