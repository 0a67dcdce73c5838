// Starting the program from a rebuilt folder, and watching it until there is enough to judge.
#pragma once

#include <memory>

#include "resume/alignment.h"
#include "resume/checkpoint_comparison.h"
#include "resume/program_failure.h"
#include "resume/recording.h"

namespace harness::resume {

struct ResumeRequest {
  FolderState state;
  std::vector<std::string> command;

  // If false, the program is stopped once it has written its next checkpoint and the one that was
  // interrupted.
  bool runs_to_end = false;
};

// What one start has done.
struct ResumedRun {
  static constexpr size_t kAllSaves = SIZE_MAX;

  TrainingSteps steps;
  std::optional<Alignment> alignment;
  FolderUse use;
  std::optional<ProgramFailure> failure;
  CheckpointComparison checkpoints;
  bool has_ended = false;  // It was not stopped.

  // The last recorded save that the start has repeated. Leftovers of later ones could still matter.
  size_t last_save = kAllSaves;
};

class Resumer {
 public:
  // Up to `jobs` starts exist at a time, of which one has {out}. `timeout` is in seconds.
  Resumer(const ProgramSetting& setting, Recording& recording, std::optional<double> timeout,
          size_t jobs);

  // Throws UsageError if the program turns out to keep its checkpoints outside {out}.
  ResumedRun resume(const ResumeRequest& request, const std::function<void()>& on_tick);

  // Starts that run side by side can fail for that reason alone, as over a port. After
  // `set_jobs(1)`, each has the machine to itself.
  void set_jobs(size_t jobs);
  size_t jobs() const { return jobs_; }

  size_t starts() const { return starts_; }

 private:
  std::unique_ptr<ProgramStart> take_start(const std::vector<std::string>& command);
  bool is_decided(ResumedRun& run) const;
  std::optional<size_t> next_save(const ResumeRequest& request, const ResumedRun& run) const;
  void compare(const FolderDigests& expected, size_t moment, const ResumeRequest& request,
               ResumedRun& run) const;
  void refuse_outside_checkpoints(ProgramStart& start) const;

  const ProgramSetting& setting_;
  Recording& recording_;
  Deadlines deadlines_;
  size_t jobs_;
  size_t starts_ = 0;

  // Starts of `waiting_command_` that wait for the folder.
  std::vector<std::string> waiting_command_;
  std::deque<std::unique_ptr<ProgramStart>> waiting_;
};

}  // namespace harness::resume
