// One pass through a case's steps. A case may need several: each round of a sweep, each way in
// which a power cut can turn out, and each control is an attempt of its own.
#pragma once

#include "faults/sync_journal.h"
#include "supervisor/case_runner.h"
#include "verdict/timeline_tracker.h"

namespace harness {

// What distinguishes one attempt at a case from another.
struct AttemptPlan {
  // The call or place at which a sweep injects its fault or damage, counted from 1.
  int64_t nth = 1;

  SyncJournal::Names names_after_power_cut = SyncJournal::Names::synced;

  // The steps at which the subject is not called. See TakeStep::omitted.
  std::set<int> omitted;

  // The control to run in place of the case itself, if any (scenario/controls.h).
  Control control;
};

// The [[known_failure]] entries for the steps that an attempt has taken.
struct KnownFailuresMet {
  std::vector<KnownFailure> allowed;     // Those of the running subject.
  std::vector<KnownFailure> required;    // Those of `allowed` that make a pass `fixed`.
  std::vector<KnownFailure> of_pytorch;  // PyTorch's, if the subject is other Python code.
};

// Takes pools of ranks from a RankSource, drives them through the steps, and gives back a pool that
// can be reused. Not thread-safe.
class Attempt {
 public:
  // If the plan has a control, `selected.analysis` must be that of the control. `source` and
  // `selected` must outlive the attempt.
  Attempt(RankSource& source, RunnerOptions options, const SelectedCase& selected,
          AttemptPlan plan);
  Attempt(const Attempt&) = delete;
  ~Attempt();

  // Runs steps until the case is over. Call it only once. Throws Interrupted, or std::runtime_error
  // if the harness or its environment fails.
  CaseResult run();

  // Call this after `run`.
  const KnownFailuresMet& known_failures() const { return known_failures_; }

 private:
  // Each of these returns false once the case is over.
  bool take_step(size_t index);
  bool restart(const op::Restart& restart, size_t index);
  bool begin(size_t index);
  bool start_pool(const PoolKind& kind);
  bool note_fault(const Step& step, Outcomes& outcomes);
  bool note_damage(const Outcomes& outcomes);
  bool accept(const Outcomes& outcomes);
  bool skip(std::string reason);

  bool may_fork() const;
  bool uses_restart_python() const;
  void note_known_failures(int step);
  void end_case();
  void record(const Judgement& judgement);
  [[noreturn]] void fail(const Problem& problem);

  RankSource& source_;
  RunnerOptions options_;
  const SelectedCase& selected_;
  AttemptPlan plan_;
  Case case_;

  // The attempt's scratch folder, which holds the files that the wardens share.
  std::filesystem::path attempt_folder_;

  // The subfolder for checkpoints.
  std::filesystem::path folder_;

  double setup_timeout_;
  TimelineTracker timelines_;

  // The trained values reported so far, which new wardens need after a restart.
  std::vector<ReportedBytes> trained_bytes_;

  // The running subject. A restart may change it.
  SubjectProgram subject_;

  // Null until a step needs ranks, and again after a restart.
  std::unique_ptr<RankPool> pool_;

  int restarts_ = 0;

  // The pool is reused only if no outcome has ruled that out and no async save is in flight.
  bool is_reusable_ = true;
  bool is_saving_ = false;
  KnownFailuresMet known_failures_;
  CaseResult result_;
};

}  // namespace harness
