// Controls are small variations of a passing case that show whether the pass means anything.
//
// A save proves nothing until its checkpoint has been loaded. A refusal, which is an operation
// raising an error, proves nothing unless the subject (the code under test) can do that operation
// when nothing is wrong.
#pragma once

#include <set>

#include "scenario/case.h"

namespace harness {

struct Control {
  // A control runs the case up to `step`, without faults, damage or refused steps. Its kind says
  // what it does from there.
  enum class Kind {
    none,            // Not a control, but the unchanged case.
    read_back,       // Saves, then loads into a blank copy of the saved state.
    read_back_anew,  // Saves, then loads into new memory.
    without_fault,   // Runs the step itself, without its fault.
    own_state,       // Runs the step's operation on the step's state, with a template that fits.
    plain_state,     // Does the same on a state that holds one plain tensor.
  };

  Kind kind = Kind::none;
  int step = 0;  // Counted from 1.
};

// What happened in one run of a case, which decides the controls that the case needs.
struct CaseHistory {
  int steps_taken = 0;

  // The steps, counted from 1, at which a rank raised an error that was expected or allowed.
  std::set<int> refused;
};

// Returns the controls that must pass as well as the case. Each inner list holds alternatives, and
// the caller runs the first one that makes a valid case. The reference subject needs only
// read-backs, because the kinds of its errors are checked.
std::vector<std::vector<Control>> controls_for(const Case& scenario, const CaseHistory& history,
                                               bool is_reference);

// Returns the case that carries out `control`.
Case with_control(Case scenario, const Control& control);

// Returns a clause for the message of a failed control, which says what was being tried.
const char* purpose_of(const Control& control);

}  // namespace harness
