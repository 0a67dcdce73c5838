// What every command that starts ranks does around its cases: progress, results and exit status.
#pragma once

#include "cli/commands.h"
#include "output/console.h"
#include "output/output_file.h"
#include "supervisor/runner.h"

namespace harness {

// Throws UsageError.
RunnerOptions runner_options(const Arguments& arguments);

// Throws ScenarioError if a restart names a subject that does not exist.
void check_subjects(const RunnerOptions& options, const ScenarioFile& file, const Case& scenario);

// The cases that the arguments name. Each must have its subjects, and fit in this machine's memory.
SelectionOptions runnable_selection(const Arguments& arguments, const RunnerOptions& options);

class Session {
 public:
  // Throws UsageError if a results file cannot be written.
  Session(const Arguments& arguments, RunnerOptions options, size_t cases);

  // Writes the results however `cases` ends, then returns the exit status or rethrows.
  int run(const std::function<void(Runner&)>& cases);

  void starting(const std::string& scenario, const std::string& name);
  void finished(const SelectedCase& selected, CaseResult result);
  // What a case has shown so far. It stands as the case's result if the run ends before it does.
  void unfinished(const SelectedCase& selected, CaseResult result);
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
  RunSummary summary_;
  Console console_;
  size_t failures_ = 0;
  std::optional<CaseResult> unfinished_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_write_ = start_;
};

}  // namespace harness
