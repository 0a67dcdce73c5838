// Judging how a rank's calls ended, apart from the states that they left.
#pragma once

#include "model/world.h"
#include "verdict/outcome.h"

namespace harness {

// Keeps the graver status, with its message.
void worsen(Outcome& outcome, Outcome::Status status, std::string message);

// `raised` is unset if the call returned. `members` is the size of the group.
void judge_call(const Step& step, const Invocation& invocation, const std::optional<Raised>& raised,
                bool is_reference, size_t members, Outcome& outcome);

// Against the step's limits for the member at that position.
void judge_cost(const Expect& expect, int position, Outcome& outcome);

}  // namespace harness
