// Controls: small variations of a case that show whether its pass means anything. A save proves
// nothing until it is loaded, and a refusal nothing unless the subject can do the step at all.
#pragma once

#include <set>

#include "scenario/case.h"

namespace harness {

struct Control {
  // Each runs the case up to `step`, without faults, damage or refused steps. Then:
  enum class Kind {
    none,            // Not a control, but the case itself.
    read_back,       // the save, and a load into a blank copy of what it saved;
    read_back_anew,  // the same, into new memory;
    without_fault,   // the step;
    own_state,       // the step's operation on its own state, with a template that fits;
    plain_state,     // the same on one plain tensor.
  };

  Kind kind = Kind::none;
  int step = 0;  // Counted from 1.
};

// What a run of a case has shown.
struct CaseHistory {
  int steps_taken = 0;
  std::set<int> refused;  // The steps at which a rank raised, as it was meant or allowed to.
};

// The controls that must pass too. Of each list, the first that is a valid case is the one to run.
// The reference needs only read-backs, since the kinds of its errors are checked.
std::vector<std::vector<Control>> controls_for(const Case& scenario, const CaseHistory& history,
                                               bool is_reference);

Case with_control(Case scenario, const Control& control);

// What it means if the control fails.
const char* purpose_of(const Control& control);

}  // namespace harness
