// What a save writes, and what each rank finds of it again. Most leaves belong to the union of the
// ranks' states (merge_states.h). Those that the save's `keep_per_rank` names belong to one rank.
// docs/contract.md has the rules.
#pragma once

#include "model/match.h"

namespace harness {

struct SavedStates {
  State shared;  // The union, without the per-rank leaves.

  // Each member's per-rank leaves, in the members' order. It is empty if no member has any. An item
  // of a list or tuple that is in the other part is an empty dict, both here and in `shared`.
  std::vector<State> own;

  // Returns the shared leaves together with those of the member at that position.
  State as_found_by(size_t position) const;

  // Returns a state with no tree that has the tensors of all parts.
  State all_tensors() const;

  // Adds `unexpected_key` for a shared key that no member's template has, and for a per-rank key
  // that its own member's template lacks. `matches` has each member's match of as_found_by() with
  // its template, or null for a member that loads into new memory.
  void refuse_unexpected_keys(const std::vector<const Match*>& matches, Refusals& refusals) const;
};

// Splits the states by the patterns, and merges what they share as merge_states does. Throws
// ScenarioError for a pattern that matches nothing on any rank.
SavedStates split_and_merge(const RankStates& states, const PathPatterns& keep_per_rank,
                            std::optional<int> replicas_from, Refusals& refusals);

}  // namespace harness
