// The work that run, resume, bench and explore have in common: turning arguments into options,
// showing progress, writing the results files and choosing the exit status.
#pragma once

#include "cli/commands.h"
#include "results/console.h"
#include "results/output_file.h"
#include "supervisor/case_runner.h"

namespace harness {

// Converts the arguments to options for a CaseRunner. Throws UsageError if they conflict, or name a
// subject that does not exist.
RunnerOptions runner_options(const Arguments& arguments);

// Says what the subject is, if the user may suppose it to be another. Call it only if some case
// uses the subject, which a [program] does not.
void note_subject(const Arguments& arguments);

// Returns the words as a command line for a shell. With `is_ours`, they are arguments of
// shardproof.
std::string shell_command(std::vector<std::string> words, bool is_ours);

// Returns a shell command that runs only this case, with the same subject and seed.
std::string rerun_command(const Arguments& arguments, const SelectedCase& selected);

// Returns the shell command that writes a reproducer for this case, with the same subject and seed.
std::string repro_command(const Arguments& arguments, const SelectedCase& selected);

// Throws ScenarioError if a restart step of `scenario` names a subject that does not exist.
void check_subjects(const RunnerOptions& options, const ScenarioFile& file, const Case& scenario);

// Returns the options for selecting the cases that the arguments name. The selection rejects a case
// whose subjects do not exist or, unless a launcher starts the ranks, one that does not fit in this
// machine's memory.
SelectionOptions runnable_selection(const Arguments& arguments, const RunnerOptions& options);

// One invocation of a command that starts ranks. The command calls `run` once, and reports each
// case from within it through `starting` and `finished`.
class Session {
 public:
  // `cases` is the number of cases that are meant to run. `arguments` must outlive this object.
  // Throws UsageError if a results file cannot be written.
  Session(const Arguments& arguments, RunnerOptions options, size_t cases);

  // Sets up a CaseRunner and calls `cases` with it. Writes the results files whether `cases`
  // returns or throws, and then returns the exit status or rethrows.
  int run(const std::function<void(CaseRunner&)>& cases);

  // The run's temporary folder. It exists only during `run`.
  Scratch& scratch() { return *scratch_; }

  // Shows that the case `name` of `scenario` is running.
  void starting(const std::string& scenario, const std::string& name);

  // Records and prints a case's final result.
  void finished(const SelectedCase& selected, CaseResult result);
  // Does the same for a case of no scenario, whose `rerun` must be set.
  void record(CaseResult result);
  // Records the partial result of a case that is still running. It becomes the case's result if the
  // run ends before `finished` is called.
  void unfinished(const SelectedCase& selected, CaseResult result);

  // Records the speeds of plain GPU copies that `bench` has measured, in bytes a second.
  void note_device_copies(std::map<std::string, double> rates) {
    summary_.device_copies = std::move(rates);
  }

  size_t failures() const { return failures_; }

 private:
  void write_results_so_far();

  const Arguments& arguments_;
  RunnerOptions options_;
  std::optional<OutputFile> json_;
  std::optional<OutputFile> junit_;
  std::optional<OutputFile> benchmark_json_;
  std::optional<Scratch> scratch_;
  RunSummary summary_;
  Console console_;
  size_t failures_ = 0;
  std::optional<CaseResult> unfinished_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_write_ = start_;  // Partial results are not written before this time.
};

}  // namespace harness
