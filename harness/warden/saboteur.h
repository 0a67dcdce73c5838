// Does to a rank what a scenario asks, from outside: fires faults, and holds an async save back.
#pragma once

#include <list>
#include <mutex>

#include "process/child.h"
#include "warden/file_calls.h"

namespace harness {

// Lives as long as the process, since a thread of its own answers the rank's file calls.
class Saboteur {
 public:
  // Without `calls`, only a fault at the start of a step can fire.
  Saboteur(Child& rank, const FileCalls* calls);

  // Fires the fault now, or at the `nth` of its calls within `folder`. Once it has killed or
  // stopped the rank, the rank's channel is closed.
  void arm(const Fault& fault, int64_t nth, const std::string& folder);

  // Where the fault fired, as in "killed at write 2 (ckpt/data)", or "" if it has not.
  std::string disarm();

  // Until `release`, the rank's other threads and children wait before they change anything whose
  // path starts with this. The thread that serves the warden does not.
  void hold(const std::string& checkpoint);
  void release();

  // Once a call has been held for that long from now on, nothing is held until this is called
  // again: the rank may be waiting for that thread, or for a lock that it has, such as Python's.
  void relent_after(std::optional<double> seconds);

 private:
  void serve();
  void decide(const FileCall& call);
  bool is_held(const FileCall& call) const;
  void resume_held();
  void strike(const std::string& place);

  Child& rank_;
  const FileCalls* calls_;

  std::mutex mutex_;
  std::optional<Fault> fault_;
  int64_t nth_ = 0;
  int64_t seen_ = 0;
  std::string folder_;
  std::string struck_;
  std::string held_path_;
  std::optional<double> patience_;
  std::optional<Clock::time_point> relent_at_;
  std::list<FileCall> held_;
  std::list<std::pair<FileCall, Clock::time_point>> delayed_;
};

}  // namespace harness
