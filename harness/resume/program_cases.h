// Running the cases of scenarios that have a [program].
#pragma once

#include <span>

#include "resume/resume_check.h"
#include "supervisor/selection.h"

namespace harness::resume {

struct ProgramCaseOptions {
  // If it is a path, its folder comes first on each command's PATH.
  std::string python;

  size_t jobs = 1;
  bool known_failures = true;
};

struct ProgramCaseObserver {
  std::function<void(const SelectedCase&, const std::string& line)> progress;
  std::function<void(const SelectedCase&, CaseResult)> finished;
};

// Reports each of `cases` in order. Neighbours of one program share its recording. If a command
// fails or gives nothing to compare, each of its cases is an `error`.
void run_program_cases(std::span<const SelectedCase> cases, const ProgramCaseOptions& options,
                       Scratch& scratch, const ProgramCaseObserver& observer);

}  // namespace harness::resume
