// Decides whether two cases fail for the same reason, so that shrinking a case does not trade its
// failure for another.
#pragma once

#include "results/case_result.h"

namespace harness {

// Returns the problem that says most about why the case failed: the first one that is no mere
// consequence of another rank's. `result` must have a problem.
const Problem& main_problem(const CaseResult& result);

// Returns a text that is equal for two failures with the same verdict, at the same operation, whose
// main problems have the same words. Numbers, quoted text and paths of files do not count. It is
// empty if the case has no problem.
std::string failure_kind(const CaseResult& result);

}  // namespace harness
