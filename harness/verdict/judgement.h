// From the ranks' outcomes of a step to one status.
#pragma once

#include "verdict/outcome.h"

namespace harness {

// The same finding on one or more ranks. One with no path is about a rank as a whole.
struct Problem {
  std::vector<int> ranks;
  Finding finding;
  bool lost_peer = false;  // It only follows from what happened to another rank.
};

struct Judgement {
  Outcome::Status status = Outcome::Status::ok;
  std::vector<Problem> problems;  // The gravest first.
  std::map<int, std::string> stacks;
};

// `refused` only if every rank that made a call refused; if only some did, that is an error. One
// rank's skip explains a peer that waits for it in vain, and nothing else.
Judgement judge(const Outcomes& outcomes);

// For a step whose fault should have disrupted it and never fired: a call that returned is then
// right, and one that raised is not. Returns whether nothing else went wrong.
bool discount_unfired_fault(Outcomes& outcomes);

// Whether the ranks can take another case. `is_reference` and `fresh_groups` describe the subject.
bool leaves_ranks_sound(const Outcomes& outcomes, bool is_reference, bool fresh_groups);

}  // namespace harness
