// The union of the ranks' states, which `consolidate` returns and `save` writes.
#pragma once

#include "model/model.h"

namespace harness {

// Returns the union by the rules in docs/contract.md, with whole tensors on the CPU. If
// `replicas_from` is set, that rank's values win and replicas are not compared. The result is
// meaningless if this adds a refusal.
State merge_states(const RankStates& states, std::optional<int> replicas_from, Refusals& refusals);

// Merges the state called `name`. Throws ScenarioError unless every member holds it with defined
// values.
State merge_states(const Model& model, const Name& name, std::optional<int> replicas_from,
                   Refusals& refusals);

}  // namespace harness
