// Distinguishing ranks that are blocked on a file call which a warden holds back from ranks that
// are merely slow.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "protocol/channel.h"

namespace harness {

// Watches one rank and its warden, which is the calling process. It looks at what they do and not
// at how long they take, so the machine's speed does not matter. Not thread-safe.
class StallDetector {
 public:
  // All wardens must pass the same `shared_file`. Each touches it to tell the others that it or its
  // rank is busy.
  StallDetector(pid_t rank, std::filesystem::path shared_file);

  // Returns true if, for a whole second, no rank and no warden has computed, waited for a disk, or
  // slept of its own accord. Call it several times a second. A call within 100 ms of the last
  // sample returns false.
  bool has_stalled();

  // Returns how long this warden has waited for its rank, not counting time spent on its own work.
  double seconds_waited() const { return seconds_waited_; }

 private:
  pid_t rank_;
  std::filesystem::path shared_file_;
  Clock::time_point last_sample_time_ = Clock::now();
  Clock::time_point last_activity_ = last_sample_time_;
  std::filesystem::file_time_type last_touch_;

  // The CPU time of the rank and of the warden at the last sample.
  double rank_seconds_;
  double warden_seconds_;
  double seconds_waited_ = 0;
};

}  // namespace harness
