// Choosing the order of the recorded run's file calls, so that one recording shows the races that a
// slow disk would.
#pragma once

#include <functional>
#include <list>
#include <set>

#include "resume/program_start.h"
#include "resume/rank_processes.h"

namespace harness::resume {

// It only delays calls, so each order that it makes is one that the program allows.
//
// - One rank leads. The others' calls wait until it blocks, so a leader that publishes a checkpoint
//   without waiting for them does so before they have written. Rank 0 leads, but for every third
//   step with new files, where the last rank does.
// - A background thread may not create a file until the next step is over, so a save that has not
//   copied its tensors writes the wrong ones. Training then waits for that thread.
//
// No call waits for long, since a rank may poll where others would block.
class CallScheduler {
 public:
  using Handler = std::function<void(const ProgramEvent&)>;

  // `answer` is called once for each event, when its turn has come.
  CallScheduler(RankProcesses& ranks, Handler answer) : ranks_(ranks), answer_(std::move(answer)) {}

  // A report must already have been counted as a step.
  void submit(ProgramEvent event);

  // Answers the events whose turn has come. Call it every few milliseconds while `is_waiting`.
  void poll();
  bool is_waiting() const { return !waiting_.empty(); }

 private:
  enum class Awaits { leader, next_step, background };
  struct Waiting {
    ProgramEvent event;
    ChangeOrigin origin;
    Awaits awaits = Awaits::leader;
    Clock::time_point since = Clock::now();
    int blocked_samples = 0;
  };

  bool must_follow(const ProgramEvent& event, const ChangeOrigin& origin);
  bool is_due(Waiting& waiting);
  int leader_at(int step) const;

  RankProcesses& ranks_;
  Handler answer_;
  std::list<Waiting> waiting_;
  Clock::time_point last_sample_;

  std::set<int> steps_with_files_;
  std::map<std::pair<int, int>, int> delays_;  // By rank and step, the calls that have followed.
  bool leader_polls_ = false;  // Set from a call that waited in vain until the leader's next call.

  // By rank, the last step at which its background threads were let go, and their processes.
  std::map<int, int> released_at_;
  std::map<int, std::set<pid_t>> background_;
};

}  // namespace harness::resume
