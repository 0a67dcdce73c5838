// Judging how a rank's calls ended and what they cost. The states that they left are checked
// elsewhere.
#pragma once

#include "model/model.h"
#include "verdict/outcome.h"

namespace harness {

// Sets the outcome's status and message, unless its status is already at least as severe.
void record_failure(Outcome& outcome, Outcome::Status status, std::string message);

// Compares how a call ended with what the step and the model expect, and updates `outcome`.
// `raised` is unset if the call returned. `members` is the size of the group.
void judge_call(const Step& step, const Invocation& invocation, const std::optional<Raised>& raised,
                bool is_reference, size_t members, Outcome& outcome);

// Compares `outcome.cost` with the step's memory limits for the group member at `position`. Adds a
// finding for each limit that is exceeded, and sets `unchecked_reason` if host memory has a limit
// but was not measured.
void judge_cost(const Expect& expect, int position, Outcome& outcome);

}  // namespace harness
