// Running several cases at a time, for `run --jobs`.
#pragma once

#include <functional>

#include "supervisor/case_runner.h"

namespace harness {

// Callbacks for reporting progress. Both run on the thread that called `run_cases`, in the order of
// the cases.
struct CaseObserver {
  // Called when a case is the next to be reported, before waiting for its result.
  std::function<void(const SelectedCase&)> awaited;

  std::function<void(const SelectedCase&, CaseResult)> finished;
};

// Runs the cases on `jobs` threads, each with a sibling of `runner`. Once a case throws, no other
// is started. Those that have finished are still reported, and then the exception is rethrown.
void run_cases(const CaseRunner& runner, const std::vector<SelectedCase>& cases, size_t jobs,
               const CaseObserver& observer);

}  // namespace harness
