// Judging whether the program resumes rightly from one state of the folder.
#pragma once

#include "resume/resumer.h"
#include "resume/step_comparison.h"

namespace harness::resume {

// What a trial has compared and found equal.
struct Evidence {
  size_t restored_values = 0;
  size_t later_steps = 0;
  size_t checkpoint_items = 0;
  std::string limit;  // If not empty, why the later steps could not be compared.
};

struct Trial {
  FolderState state;
  std::vector<std::string> command;

  // `skip` if the start could not be judged. For any verdict but `pass`, `divergence` says why.
  Verdict verdict = Verdict::pass;
  Divergence divergence;
  std::string output;

  std::optional<int> step;  // Where the program resumed, if that is known.
  bool has_trained = false;
  bool has_other_layout = false;
  Evidence evidence;

  FolderUse use;
  size_t last_save = ResumedRun::kAllSaves;
};

// It remembers what it learns of the program, such as that it is not deterministic, so that later
// trials need fewer starts.
class Judge {
 public:
  // If `repeats_command` is false, the program resumes with other arguments, and may then take more
  // or fewer steps.
  Judge(Recording& recording, Resumer& resumer, bool repeats_command, std::function<void()> on_tick)
      : recording_(recording),
        resumer_(resumer),
        repeats_command_(repeats_command),
        on_tick_(std::move(on_tick)) {}

  Trial judge(const ResumeRequest& request);

 private:
  ResumedRun run_and_confirm(const ResumeRequest& request);
  const ResumedRun& new_run(const ResumeRequest& request);

  std::optional<Divergence> judge_steps(const ResumeRequest& request, const ResumedRun& run,
                                        Trial& trial);
  std::optional<Divergence> judge_new_start(const ResumeRequest& request, const ResumedRun& run);
  std::optional<Divergence> judge_later_steps(const ResumeRequest& request, const ResumedRun& run,
                                              Trial& trial);
  std::optional<Divergence> judge_checkpoints(const ResumeRequest& request, const ResumedRun& run,
                                              Trial& trial);
  std::optional<Divergence> judge_files_alone(const ResumeRequest& request, const ResumedRun& run,
                                              Trial& trial);
  std::optional<Divergence> in_length(const ResumedRun& run) const;

  Recording& recording_;
  Resumer& resumer_;
  bool repeats_command_;
  std::function<void()> on_tick_;

  // Causes that a second start has shown to be neither chance nor a neighbour's doing.
  std::set<std::string> confirmed_;

  // The items of checkpoints that differ from start to start without being state.
  std::set<std::string> measurements_;

  std::string inexactness_;            // Once the later steps are known not to repeat, the reason.
  std::optional<ResumedRun> new_run_;  // A second run from the empty folder.
};

}  // namespace harness::resume
