// Shrinks a written case that fails, by running smaller and smaller variations of it.
#pragma once

#include "supervisor/case_runner.h"

namespace harness {

struct FailedCase {
  SelectedCase selected;
  CaseResult result;
};

// Returns the smallest variation of `failed` that is found, within `seconds`, to fail for the same
// reason (failure_kind.h). It is the only case of a scenario, whose source has no known failures.
// Where that keeps the failure, its fault strikes one numbered call of one kind.
FailedCase smallest_case(const FailedCase& failed, CaseRunner& runner,
                         const ModelSettings& settings, double seconds);

}  // namespace harness
