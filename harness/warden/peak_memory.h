// Measuring how far another process's resident memory rises.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace harness {

class PeakMemory {
 public:
  // Starts a measurement by resetting the kernel's record of the process's peak.
  explicit PeakMemory(pid_t pid);

  // Returns the peak since construction, less what was resident then, in bytes. Returns nothing
  // where /proc cannot reset or show a peak, as under gVisor.
  std::optional<int64_t> rise() const;

 private:
  pid_t pid_;
  std::optional<int64_t> start_;
};

}  // namespace harness
