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

// Where attempts get their ranks.
struct RankSupply {
  Scratch& scratch;
  IdlePools idle;
  std::vector<std::pair<PoolKind, std::string>> unable;  // Why such ranks cannot start.
};

class Runner {
 public:
  Runner(RunnerOptions options, Scratch& scratch)
      : options_(std::move(options)), supply_{scratch} {}

  // Throws Interrupted, or std::runtime_error if the harness or its environment fails.
  CaseResult run(const SelectedCase& selected) { return run(selected, options_.subject); }
  // The subject is not called at the `omitted` steps: see TakeStep.
  CaseResult run(const SelectedCase& selected, const SubjectProgram& subject,
                 const std::set<int>& omitted = {});

  // The subject that a restart names. Throws ScenarioError.
  static SubjectProgram restart_subject(const Name& name, const ScenarioFile& file,
                                        const RunnerOptions& options);

 private:
  void run_controls(const SelectedCase& selected, const RunnerOptions& options, CaseResult& result);
  void excuse_own_format(const SelectedCase& selected, const RunnerOptions& options,
                         CaseResult& result);

  RunnerOptions options_;
  RankSupply supply_;
};

}  // namespace harness
