// Injecting a scenario's faults into a rank from outside its process. See docs/faults.md.
#pragma once

#include <list>
#include <mutex>
#include <set>

#include "faults/file_calls.h"
#include "faults/mapped_writes.h"
#include "faults/stall_detector.h"
#include "faults/sync_journal.h"
#include "process/child.h"

namespace harness {

// Answers one rank's intercepted file calls. It fires faults, holds back the calls of async saves,
// and makes the case's folder act as a file system of its own: a rename or a hard link across its
// boundary fails with EXDEV.
//
// Thread-safe. A detached thread answers the calls, so the injector and the arguments of its
// constructor must live until the process exits.
class FaultInjector {
 public:
  // `calls` is null if the rank's file calls are not intercepted. Only a fault at the start of a
  // step can fire then.
  FaultInjector(Child& rank, const FileCalls* calls);

  // `folder` holds the case's checkpoints. If `cuts_power` is true, syncs in the folder are
  // recorded in a SyncJournal, and this rank is killed as soon as any warden has cut the power.
  void begin_case(const std::filesystem::path& folder, bool cuts_power);

  // Fires the fault now if it is due at the start of the step, and otherwise at the `nth` matching
  // call within the folder. Once a fault has killed or stopped the rank, the rank's channel is
  // closed.
  void arm(const Fault& fault, int64_t nth);

  // Cancels the fault. Returns what it did and where, as in "was killed at write 2 (ckpt/data)", or
  // "" if it has not fired.
  std::string disarm();

  // From `hold` until `release`, the rank's other threads and children block in any file call on a
  // path that starts with `checkpoint`. The main thread, which serves the warden, is never held.
  void hold(const std::filesystem::path& checkpoint);
  void release(const std::filesystem::path& checkpoint);

  // Between `begin_step` and `end_step`, held calls go ahead if the ranks turn out to be waiting
  // for them, as a subject may wait for its own thread or for a lock that the thread has. They also
  // go ahead once the step has taken `seconds`. In that case `end_step` returns true, since the
  // step may only have been slow.
  void begin_step(double seconds);
  bool end_step();

 private:
  // The body of the thread. The other private methods require `mutex_` to be held.
  void serve();

  void watch_for_stall();
  bool is_held(const FileCall& call) const;
  void resume_held();
  void decide(const FileCall& call);
  bool fires_at_mapped_write();
  void inject(const FileCall& call);
  void proceed(const FileCall& call);
  std::string describe_call(const char* kind, const std::string& path) const;
  void fire(const std::string& place);
  void end_rank(int signal);

  Child& rank_;
  const FileCalls* calls_;

  // Guards all the members below.
  std::mutex mutex_;
  std::string folder_;
  std::optional<SyncJournal> journal_;
  bool has_ended_rank_ = false;

  // The armed fault, the call at which it fires, and the number of matching calls so far.
  std::optional<Fault> fault_;
  int64_t nth_ = 0;
  int64_t seen_ = 0;

  // What `disarm` will return.
  std::string injected_;

  MappedWrites mapped_;

  // Calls that a delay fault has postponed, each with the time at which it proceeds.
  std::list<std::pair<FileCall, Clock::time_point>> delayed_;

  std::set<std::string> held_paths_;

  // Calls that have been received and not yet decided on.
  std::list<FileCall> held_;

  std::optional<StallDetector> stall_detector_;  // Set only during a step.

  // The argument of `begin_step`.
  double max_hold_seconds_ = 0;

  // Whether holding is paused for the rest of the step, and whether the time limit caused that.
  bool is_hold_paused_ = false;
  bool hold_timed_out_ = false;
};

}  // namespace harness
