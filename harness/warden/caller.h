// Has a rank make the calls of a step, and notes how they went. It judges nothing.
#pragma once

#include <filesystem>
#include <functional>

#include "model/effect.h"
#include "warden/running_rank.h"

namespace harness {

// The subject's own deadline comes first, so that a rank that waits for a stuck peer can say so.
inline constexpr double kSubjectsShare = 0.75;

struct CallRecord {
  std::vector<std::optional<Raised>> raised;  // For each call, up to one that is skipped.
  std::optional<std::string> skipped;
  bool waited_for_busy_stream = false;
  std::vector<std::string> changed_generators;
  Cost cost;
};

class Caller {
 public:
  // `gate` returns once every warden has called it.
  Caller(RunningRank& rank, double timeout, std::filesystem::path folder,
         std::function<void()> gate)
      : rank_(rank), timeout_(timeout), folder_(std::move(folder)), gate_(std::move(gate)) {}

  // Arms the step's fault. Calls `request_report` once, as early as measurements allow, so that the
  // request is waiting when the last call returns.
  CallRecord make(const Step& step, const TakeStep& request, const std::vector<Invocation>& calls,
                  const std::function<void()>& request_report);

  // Makes the wait for that checkpoint raise this, without calling the subject.
  void raise_at_wait(const std::string& checkpoint, Raised raised) {
    deferred_[checkpoint] = std::move(raised);
  }

 private:
  std::optional<Raised> finish(const CallTerms& terms, Clock::time_point start, CallRecord& record);

  RunningRank& rank_;
  double timeout_;
  std::filesystem::path folder_;
  std::function<void()> gate_;
  std::map<std::string, Raised> deferred_;
};

}  // namespace harness
