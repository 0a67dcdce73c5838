#include "faults/stall_detector.h"

#include <fstream>

#include "faults/process_activity.h"

namespace harness {
namespace {

constexpr std::chrono::milliseconds kSampleInterval(100);
constexpr std::chrono::seconds kStallThreshold(1);

// A process is busy if it uses more than this fraction of a core. Threads that only wake now and
// then, as for Python's GIL or Gloo's sockets, use less.
constexpr double kBusyCpuFraction = 0.03;

}  // namespace

StallDetector::StallDetector(pid_t rank, std::filesystem::path shared_file)
    : rank_(rank),
      shared_file_(std::move(shared_file)),
      rank_seconds_(cpu_seconds(rank)),
      warden_seconds_(cpu_seconds(::getpid())) {}

bool StallDetector::has_stalled() {
  const auto now = Clock::now();
  if (now - last_sample_time_ < kSampleInterval) return false;
  const double seconds =
      std::chrono::duration<double>(now - std::exchange(last_sample_time_, now)).count();
  const auto has_computed = [&](pid_t process, double& total) {
    const double before = std::exchange(total, cpu_seconds(process));
    return total - before > kBusyCpuFraction * seconds;
  };
  const bool warden_is_busy = has_computed(::getpid(), warden_seconds_);
  if (!warden_is_busy) seconds_waited_ += seconds;
  if (has_computed(rank_, rank_seconds_) || warden_is_busy || is_sleeping_or_at_disk(rank_)) {
    std::ofstream(shared_file_) << '.';
  }
  std::error_code untouched;
  const auto touch = std::filesystem::last_write_time(shared_file_, untouched);
  if (std::exchange(last_touch_, touch) != touch) last_activity_ = now;
  return now - last_activity_ > kStallThreshold;
}

}  // namespace harness
