// How one case went.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/measurement.h"
#include "checker/report.h"
#include "scenario/controls.h"
#include "scenario/known_failure.h"
#include "supervisor/pool.h"
#include "verdict/judgement.h"

namespace harness {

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
  std::set<int> refused_steps;  // Those at which a rank raised, as it was meant or allowed to.
  std::string control;          // If it is a control that failed: its purpose.
  int stopped_at = 0;           // The step that failed or was skipped; 0 if that was between steps.

  std::vector<Problem> problems;
  std::map<int, std::string> stacks;  // Of the ranks that hang.
  std::vector<std::string> faults;    // Where each one fired.
  int64_t sweep_points = 0;           // At how many calls a sweep's fault has fired.
  int ended_at = 0;  // A load that rightly found nothing, so that later steps did not run.
  std::string skip_reason;
  std::string unchecked;  // Makes a pass a skip: a check that could not be made, and why.
  std::optional<KnownFailure> known_failure;  // For `known` and `fixed`.
  std::optional<KnownFailure> pytorchs_too;   // For a failure that PyTorch is known to share.
  std::vector<RankLog> logs;
  std::string rerun;

  std::vector<Sample> samples;
  std::vector<Measurement> measurements;
  std::optional<PeerResult> against;
};

}  // namespace harness
