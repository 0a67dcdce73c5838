// Which of a program's processes is which rank.
#pragma once

#include <map>

#include "resume/change_log.h"
#include "resume/step_report.h"

namespace harness::resume {

// A process belongs to a rank if it has reported a step, or descends from one that has. Before any
// step, and in a program that takes none, the launcher's variables decide.
class RankProcesses {
 public:
  // `steps` must outlive this object.
  explicit RankProcesses(const TrainingSteps& steps) : steps_(steps) {}

  void note_report(pid_t thread, int rank);
  ChangeOrigin origin_of(pid_t thread);

  // The process of each rank that is known so far.
  const std::map<int, pid_t>& processes() const { return processes_; }

  // Corrects the ranks of changes that a process made before its first step.
  void correct(std::vector<Change>& changes) const;

 private:
  struct Reporter {
    int rank = 0;
    pid_t thread = 0;
  };

  const TrainingSteps& steps_;
  std::map<pid_t, Reporter> reporters_;    // By process.
  std::map<pid_t, ChangeOrigin> origins_;  // By thread, without the step.
  std::map<int, pid_t> processes_;
};

}  // namespace harness::resume
