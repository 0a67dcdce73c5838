// Tells ranks that wait for a call which a warden holds back from ranks that are merely slow. It
// looks at what they do, not at how long they take, so the machine's speed does not matter.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "protocol/channel.h"

namespace harness {

class StallWatch {
 public:
  // The wardens of all ranks tell each other that theirs is busy by touching `shared_file`.
  StallWatch(pid_t rank, std::filesystem::path shared_file);

  // Call it several times a second. True once, for a whole second, no rank and no warden has
  // computed, waited for a disk, or slept of its own accord.
  bool has_stalled();

  // For how long this warden has been waiting for its rank, without work of its own.
  double seconds_waited() const { return seconds_waited_; }

 private:
  bool is_sleeping_or_at_disk() const;

  pid_t rank_;
  std::filesystem::path shared_file_;
  Clock::time_point last_look_ = Clock::now();
  Clock::time_point last_activity_ = last_look_;
  std::filesystem::file_time_type last_touch_;
  double rank_seconds_;
  double warden_seconds_;
  double seconds_waited_ = 0;
};

}  // namespace harness
