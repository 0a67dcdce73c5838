// One run of a case's steps on pools of ranks. A sweep or a control is an attempt of its own.
#pragma once

#include "faults/sync_journal.h"
#include "supervisor/runner.h"
#include "verdict/course_keeper.h"

namespace harness {

// What tells one attempt at a case from another.
struct AttemptPlan {
  int64_t nth = 1;  // Where a sweep's fault or damage strikes.
  SyncJournal::Names names_after_power_cut = SyncJournal::Names::synced;
  std::set<int> omitted;  // See TakeStep.
  Control control;
};

class Attempt {
 public:
  // `selected` has the outline of the plan's control, if there is one. It must outlive the attempt.
  Attempt(RankSupply& supply, RunnerOptions options, const SelectedCase& selected,
          AttemptPlan plan);
  Attempt(const Attempt&) = delete;
  ~Attempt();

  // Throws Interrupted, or std::runtime_error if the harness or its environment fails.
  CaseResult run();

  // The known failures at the steps that were taken: the running subject's, and PyTorch's if that
  // subject is other Python code.
  const std::vector<KnownFailure>& due() const { return due_; }
  const std::vector<KnownFailure>& due_of_pytorch() const { return due_of_pytorch_; }

 private:
  // These return false once the case is over.
  bool take_step(size_t index);
  bool restart(const op::Restart& restart, size_t index);
  bool begin(size_t index);
  bool start_pool(const PoolKind& kind);
  bool note_fault(const Step& step, Outcomes& outcomes);
  bool note_damage(const Outcomes& outcomes);
  bool accept(const Outcomes& outcomes);
  bool skip(std::string reason);

  void note_known_failures(int step);
  void end_case();
  void record(const Judgement& judgement);
  [[noreturn]] void fail(const Problem& problem);

  RankSupply& supply_;
  RunnerOptions options_;
  const SelectedCase& selected_;
  AttemptPlan plan_;
  Case case_;
  std::filesystem::path place_;   // Holds what the wardens share,
  std::filesystem::path folder_;  // and this, for the checkpoints.
  double patience_;
  CourseKeeper courses_;
  std::vector<Glimpse> glimpses_;  // For the wardens after a restart.
  SubjectProgram subject_;
  std::unique_ptr<Pool> pool_;
  bool is_reusable_ = true;
  bool is_saving_ = false;
  std::vector<KnownFailure> due_;
  std::vector<KnownFailure> due_of_pytorch_;
  CaseResult result_;
};

}  // namespace harness
