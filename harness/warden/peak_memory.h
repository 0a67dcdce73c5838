// How far another process's resident memory rises.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace harness {

class PeakMemory {
 public:
  // Resets the process's peak.
  explicit PeakMemory(pid_t pid);

  // The peak since then, less what was resident then, in bytes. Nothing where /proc cannot reset or
  // show a peak, as under gVisor.
  std::optional<int64_t> rise() const;

 private:
  pid_t pid_;
  std::optional<int64_t> start_;
};

}  // namespace harness
