// Runs cases on pools of ranks, and gives each its verdict.
#pragma once

#include "supervisor/case_result.h"
#include "supervisor/selection.h"

namespace harness {

struct RunnerOptions {
  SubjectProgram subject;
  std::string python;
  Platform platform;
  uint64_t seed = 0;
  bool known_failures = true;
  bool timed = false;  // Steps that are marked `measure` give samples.
  bool cold_cache = false;
};

class Runner {
 public:
  Runner(RunnerOptions options, Scratch& scratch)
      : options_(std::move(options)), scratch_(scratch) {}

  // Throws Interrupted, or std::runtime_error if the harness or its environment fails.
  CaseResult run(const SelectedCase& selected) { return run(selected, options_.subject); }
  // The subject is not called at the `omitted` steps: see TakeStep.
  CaseResult run(const SelectedCase& selected, const SubjectProgram& subject,
                 const std::set<int>& omitted = {});

  // The subject that a restart names. Throws ScenarioError.
  static SubjectProgram restart_subject(const Name& name, const ScenarioFile& file,
                                        const RunnerOptions& options);

 private:
  class Attempt;

  RunnerOptions options_;
  Scratch& scratch_;
  IdlePools idle_;
  std::vector<std::pair<PoolKind, std::string>> unable_;  // Why such ranks cannot start.
};

}  // namespace harness
