// Combining the ranks' outcomes of a step into one status. These functions do no I/O.
#pragma once

#include "verdict/outcome.h"

namespace harness {

// A finding, and the ranks that have it. A finding without a path is about a rank as a whole.
struct Problem {
  std::vector<int> ranks;
  Finding finding;

  // True if the problem is only a consequence of what happened to another rank.
  bool lost_peer = false;
};

struct Judgement {
  Outcome::Status status = Outcome::Status::ok;
  std::vector<Problem> problems;  // The most severe comes first.

  // The stack traces of ranks that hang, by rank.
  std::map<int, std::string> stacks;
};

// Returns the most severe status, with identical findings merged across ranks. At least one outcome
// must be set.
//
// The status is `refused` only if every rank that made a call refused; if only some did, it is
// `error`. If a rank skips, failures that its absence explains are ignored, such as a peer that
// waits for it in vain. Other failures still count.
Judgement judge(const Outcomes& outcomes);

// Corrects the outcomes of a step whose fault should have disrupted it but never fired. A call that
// returned is then right, and one that raised is an error. Returns whether all ranks are ok
// afterwards.
bool discount_unfired_fault(Outcomes& outcomes);

// Returns whether the ranks can run another case after these outcomes. `is_reference` and
// `fresh_groups` (see Capabilities) describe the subject.
bool leaves_ranks_reusable(const Outcomes& outcomes, bool is_reference, bool fresh_groups);

}  // namespace harness
