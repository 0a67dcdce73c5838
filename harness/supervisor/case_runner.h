// Running cases on pools of ranks, and giving each case its verdict.
#pragma once

#include "results/case_result.h"
#include "supervisor/rank_pool.h"
#include "supervisor/selection.h"

namespace harness {

struct RunnerOptions {
  SubjectProgram subject;

  // The interpreter for Python subjects.
  std::string python;

  // If not empty, the interpreter for Python subjects after a restart step.
  std::string restart_python;

  Platform platform;
  uint64_t seed = 0;

  // If false, the subject's [[known_failure]] entries are ignored, so those cases fail as usual.
  bool known_failures = true;

  // If true, steps that are marked `measure` are timed and give samples.
  bool timed = false;

  // If true, a timed load starts with its files dropped from the page cache.
  bool cold_cache = false;

  // If false, no fork server is used, and each Python rank imports PyTorch for itself.
  bool forks_ranks = true;

  // If true, a fault that never fires is a skip even on the reference, since nobody has aimed it.
  bool has_random_faults = false;
};

// Where attempts get their ranks. It belongs to one CaseRunner, and lasts from case to case.
struct RankSource {
  Scratch& scratch;
  ForkServers& fork_servers;
  IdlePools idle;

  // The kinds of pool that were skipped when they started, with the reason. They are not tried
  // again.
  std::vector<std::pair<PoolKind, std::string>> skipped_kinds;
};

// Runs one case at a time, and keeps ranks alive between cases. Not thread-safe; see `sibling`.
class CaseRunner {
 public:
  // `scratch` and `fork_servers` must outlive the runner.
  CaseRunner(RunnerOptions options, Scratch& scratch, ForkServers& fork_servers)
      : options_(std::move(options)), source_{scratch, fork_servers} {}

  // Returns a runner with the same options and ranks of its own, for use on another thread.
  CaseRunner sibling() const { return {options_, source_.scratch, source_.fork_servers}; }

  // Runs all attempts at the case, and its controls, on the subject in the options. Throws
  // Interrupted, or std::runtime_error if the harness or its environment fails.
  CaseResult run(const SelectedCase& selected) { return run(selected, options_.subject); }

  // Does the same on `subject`, which is not called at the `omitted` steps (see TakeStep::omitted).
  CaseResult run(const SelectedCase& selected, const SubjectProgram& subject,
                 const std::set<int>& omitted = {});

  // Returns the subject that a restart step names. Throws ScenarioError if there is no such
  // subject.
  static SubjectProgram restart_subject(const Name& name, const ScenarioFile& file,
                                        const RunnerOptions& options);

 private:
  void run_controls(const SelectedCase& selected, const RunnerOptions& options, CaseResult& result);
  void skip_if_own_format(const SelectedCase& selected, const RunnerOptions& options,
                          CaseResult& result);
  void skip_if_releases_round_differently(const SelectedCase& selected, RunnerOptions options,
                                          CaseResult& result);

  RunnerOptions options_;
  RankSource source_;
};

}  // namespace harness
