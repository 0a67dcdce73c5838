// How far another process's resident memory rises.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace harness {

class PeakMemory {
 public:
  // Resets the process's peak. Throws if /proc does not allow that.
  explicit PeakMemory(pid_t pid);

  // The peak since then, less what was resident then, in bytes.
  int64_t rise() const;

 private:
  pid_t pid_;
  int64_t start_;
};

}  // namespace harness
