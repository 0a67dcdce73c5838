// Making a rank perform the calls of one step, and recording how they went.
#pragma once

#include <filesystem>
#include <functional>

#include "model/effect.h"
#include "warden/running_rank.h"

namespace harness {

// The timeout given to the subject is this fraction of the step's. It expires before the warden's
// deadline, so that a rank that waits for a stuck peer can say so.
inline constexpr double kSubjectTimeoutFraction = 0.75;

// What happened in one rank's calls of one step.
struct CallRecord {
  // For each call, its exception if it raised. The list stops before a call that the rank skipped.
  std::vector<std::optional<Raised>> raised;

  // The reason, if the rank skipped a call.
  std::optional<std::string> skipped;

  bool waited_for_busy_stream = false;
  std::vector<std::string> changed_generators;
  Cost cost;
};

// Makes the calls of one case on one rank. It only records; verdict/call_verdict.h judges.
class Caller {
 public:
  // `rank` must outlive this object. `timeout` is a step's, in seconds, and `folder` holds the
  // case's checkpoints. `barrier` must return once every warden has called it.
  Caller(RunningRank& rank, double timeout, std::filesystem::path folder,
         std::function<void()> barrier)
      : rank_(rank), timeout_(timeout), folder_(std::move(folder)), barrier_(std::move(barrier)) {}

  // Arms the step's fault if it is for this rank, and makes `calls` in order. Invokes
  // `request_report` exactly once, as early as measurements allow, so that the request is already
  // waiting when the last call returns.
  CallRecord make(const Step& step, const TakeStep& request, const std::vector<Invocation>& calls,
                  const std::function<void()>& request_report);

  // Makes the later wait for `checkpoint` record `raised`, without calling the subject.
  void raise_at_wait(const std::string& checkpoint, Raised raised) {
    deferred_[checkpoint] = std::move(raised);
  }

 private:
  std::optional<Raised> finish(const CallOptions& terms, Clock::time_point start,
                               CallRecord& record);

  RunningRank& rank_;
  double timeout_;
  std::filesystem::path folder_;
  std::function<void()> barrier_;

  // The exceptions given to `raise_at_wait`, by checkpoint.
  std::map<std::string, Raised> deferred_;
};

}  // namespace harness
