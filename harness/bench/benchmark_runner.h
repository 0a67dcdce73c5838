// Runs a case repeatedly on one or two subjects, and turns the timings into measurements.
#pragma once

#include "bench/floors.h"

namespace harness {

// Settings for BenchmarkRunner. All three callbacks must be set.
struct BenchOptions {
  // A second subject to compare with. It takes turns with the tested subject in each repetition.
  std::optional<SubjectProgram> against;
  int repetitions = 5;  // How many samples are taken of each measured step.

  // Called with a line of text before each run of a subject or of the floors.
  std::function<void(const std::string& activity)> progress;
  // Called with the case's partial result after each repetition but the last.
  std::function<void(const SelectedCase&, CaseResult)> so_far;
  // Called once, after the first case that ran on a GPU, with the result of Floors::device_copies.
  std::function<void(std::map<std::string, double>)> copy_floors;
};

class BenchmarkRunner {
 public:
  // `runner` and `runner_options` must outlive this object.
  BenchmarkRunner(CaseRunner& runner, const RunnerOptions& runner_options, BenchOptions options)
      : runner_(runner), runner_options_(runner_options), options_(std::move(options)) {}

  // Benchmarks one case. The verdict is the tested subject's. If that subject fails in any
  // repetition, the result has no measurements at all; if it skips a step, it keeps the
  // measurements of the earlier steps. The subject it is compared with loses the measurements of
  // the steps that it fails or skips.
  CaseResult run(const SelectedCase& selected);

 private:
  CaseRunner& runner_;
  const RunnerOptions& runner_options_;
  BenchOptions options_;
  bool has_copy_floors_ = false;  // Whether `options_.copy_floors` has been called.
};

}  // namespace harness
