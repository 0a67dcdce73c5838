// Does to a rank what a scenario asks, from outside: fires faults, and holds async saves back. It
// also makes the case's folder act as a file system of its own.
#pragma once

#include <list>
#include <mutex>
#include <set>

#include "faults/file_calls.h"
#include "faults/mapped_writes.h"
#include "faults/stall_watch.h"
#include "faults/sync_journal.h"
#include "process/child.h"

namespace harness {

// Lives as long as the process, since a thread of its own answers the rank's file calls.
class Saboteur {
 public:
  // Without `calls`, only a fault at the start of a step can fire.
  Saboteur(Child& rank, const FileCalls* calls);

  // `folder` holds the case's checkpoints. If the case `cuts_power`, syncs in it are recorded, and
  // this rank is killed as soon as any warden has cut the power.
  void begin_case(const std::filesystem::path& folder, bool cuts_power);

  // Fires the fault now, or at the `nth` of its calls within the folder. Once it has killed or
  // stopped the rank, the rank's channel is closed.
  void arm(const Fault& fault, int64_t nth);

  // Where the fault fired, as in "killed at write 2 (ckpt/data)", or "" if it has not.
  std::string disarm();

  // Until `release`, the rank's other threads and children wait before they change anything whose
  // path starts with this. The thread that serves the warden does not.
  void hold(const std::filesystem::path& checkpoint);
  void release(const std::filesystem::path& checkpoint);

  // Between these, held calls go ahead if the ranks turn out to be waiting for them, as a subject
  // may for its own thread or for a lock that the thread has. They also do once the step has taken
  // `seconds`; `end_step` then returns true, since the step may only have been slow.
  void begin_step(double seconds);
  bool end_step();

 private:
  void serve();
  void watch_for_stall();
  bool is_held(const FileCall& call) const;
  void resume_held();
  void decide(const FileCall& call);
  bool strikes_mapped_write();
  void inject(const FileCall& call);
  void proceed(const FileCall& call);
  std::string place_of(const char* kind, const std::string& path) const;
  void strike(const std::string& place);
  void end_rank(int signal);

  Child& rank_;
  const FileCalls* calls_;

  std::mutex mutex_;
  std::string folder_;
  std::optional<SyncJournal> journal_;
  bool has_ended_rank_ = false;

  std::optional<Fault> fault_;
  int64_t nth_ = 0;
  int64_t seen_ = 0;
  std::string struck_;
  MappedWrites mapped_;
  std::list<std::pair<FileCall, Clock::time_point>> delayed_;

  std::set<std::string> held_paths_;
  std::list<FileCall> held_;
  std::optional<StallWatch> stall_watch_;  // During a step.
  double longest_hold_ = 0;
  bool is_yielding_ = false;
  bool was_out_of_time_ = false;
};

}  // namespace harness
