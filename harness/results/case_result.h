// The result of running one case. The console, JSON and JUnit outputs are all made from it.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checker/report.h"
#include "results/measurement.h"
#include "results/program_result.h"
#include "scenario/controls.h"
#include "scenario/known_failure.h"
#include "verdict/judgement.h"

namespace harness {

// The last part of what one rank has printed.
struct RankLog {
  int rank = 0;
  std::string file;  // The path of the whole log.
  std::string tail;
};

// The time and memory that one run of a step marked `measure` took.
struct Sample {
  int step = 0;
  std::string subject;
  std::vector<Cost> costs;  // Indexed by rank.

  // Returns the seconds that the slowest rank took. `costs` must not be empty.
  double slowest() const { return std::ranges::max(costs, {}, &Cost::seconds).seconds; }
};

// The outcome for the subject that `bench --against` compares the tested subject with.
struct BaselineResult {
  std::string subject;
  std::map<std::string, std::string> versions;
  Verdict verdict = Verdict::pass;
  std::string message;
};

// What a case's ranks ran, from the case's start or from one of its restarts.
struct RankSoftware {
  std::string subject;
  std::map<std::string, std::string> versions;  // Under "torch", "backend" and "python".
  bool on_restart_python = false;               // The interpreter was that of --restart-python.

  bool operator==(const RankSoftware&) const = default;
};

struct CaseResult {
  std::string name;
  std::string file;  // The path of the scenario file.
  std::string description;
  std::string source;  // The URL of the report behind the scenario, if any.
  Verdict verdict = Verdict::pass;
  double seconds = 0;

  // These describe the ranks that ran last. A restart step can change them within a case.
  std::string subject;
  std::map<std::string, std::string> versions;
  int ranks = 0;
  Gpu gpu;

  // The software of all the case's ranks, in order. A restart that changes nothing adds no entry.
  std::vector<RankSoftware> software;

  bool used_restart_python() const {
    return std::ranges::any_of(software, &RankSoftware::on_restart_python);
  }

  // The step at which the case failed: its number from 1, its line in the scenario file, its
  // operation, and the state that it makes or changes. `step` is 0 if there are no problems, or if
  // they arose before the first step.
  int step = 0;
  int line = 0;
  std::string op;
  std::string result_state;

  // The number of the last step that passed.
  int steps_passed = 0;

  // The steps at which a rank raised an exception, as it was expected or allowed to.
  std::set<int> refused_steps;

  // If the failure is that of a control (an extra run that varies the case), the control's purpose.
  std::string control;
  Control failed_control;  // That control. `stopped_at_step` then counts the control's own steps.

  // The step that failed or was skipped, or 0 if the case stopped between steps or ran to its end.
  int stopped_at_step = 0;

  std::vector<Problem> problems;
  std::map<int, std::string> stacks;  // By rank, the stack traces of the ranks that hung.
  std::vector<std::string> faults;    // A line for each injected fault, saying where it fired.

  // For a fault sweep, which repeats the case with the fault at each place in turn, the number of
  // places at which the fault was injected.
  int64_t sweep_points = 0;

  // If not 0, the step of a load that rightly found no checkpoint after an interrupted save. The
  // later steps did not run.
  int ended_early_at = 0;

  std::string skip_reason;

  // If not empty, names a check that could not be made and says why. It turns a pass into a skip.
  std::string unchecked_reason;

  // The matching [[known_failure]] entry, if the verdict is `known` or `fixed`.
  std::optional<KnownFailure> known_failure;

  // The entry that records the same failure for PyTorch itself, if there is one.
  std::optional<KnownFailure> shared_with_pytorch;

  // Whether an entry expects an error at this step, but does not count since it names no exception.
  bool has_unnamed_known_error = false;

  std::vector<RankLog> logs;
  std::string rerun;  // A shell command that runs this case again.

  // These are for `bench`. The samples come from a single run, and the measurements combine the
  // samples of all repetitions.
  std::vector<Sample> samples;
  std::vector<Measurement> measurements;
  std::optional<BaselineResult> against;

  // Set for a case that resumes a program, which has no steps and no subject's code.
  std::optional<ProgramResult> program;
};

}  // namespace harness
