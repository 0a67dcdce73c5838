// How one case went.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/measurement.h"
#include "checker/report.h"
#include "scenario/known_failure.h"
#include "supervisor/pool.h"

namespace harness {

// The same finding on one or more ranks. One with no path is about a rank as a whole.
struct Problem {
  std::vector<int> ranks;
  Finding finding;
};

// One run of a step that is marked `measure`.
struct Sample {
  int step = 0;
  std::string subject;
  std::vector<Cost> costs;  // By rank.

  double slowest() const { return std::ranges::max(costs, {}, &Cost::seconds).seconds; }
};

// How the subject that `bench` compares with has fared.
struct PeerResult {
  std::string subject;
  std::map<std::string, std::string> versions;
  Verdict verdict = Verdict::pass;
  std::string message;
};

struct CaseResult {
  std::string name;
  std::string file;
  std::string description;
  std::string source;
  Verdict verdict = Verdict::pass;
  double seconds = 0;

  // Of the ranks that ran last.
  std::string subject;
  std::map<std::string, std::string> versions;
  int ranks = 0;
  Gpu gpu;

  // Where it failed or was skipped, if that was at a step.
  int step = 0;
  int line = 0;
  std::string op;
  std::string result_state;
  int steps_passed = 0;
  int stopped_at = 0;  // The step that failed or was skipped; 0 if that was between steps.

  std::vector<Problem> problems;
  std::map<int, std::string> stacks;  // Of the ranks that hang.
  std::vector<std::string> faults;    // Where each one fired.
  int64_t sweep_points = 0;           // At how many calls a sweep's fault has fired.
  int ended_at = 0;  // A load that rightly found nothing, so that later steps did not run.
  std::string skip_reason;
  std::optional<KnownFailure> known_failure;  // For `known` and `fixed`.
  std::vector<RankLog> logs;
  std::string rerun;

  std::vector<Sample> samples;
  std::vector<Measurement> measurements;
  std::optional<PeerResult> against;
};

}  // namespace harness
