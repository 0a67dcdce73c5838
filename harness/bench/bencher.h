// Runs a case again and again on one or two subjects, and turns the samples into measurements.
#pragma once

#include "bench/floors.h"

namespace harness {

struct BenchOptions {
  std::optional<SubjectProgram> against;
  int repetitions = 5;
  std::function<void(const std::string& activity)> progress;
  // Gets the case's result after each repetition but the last.
  std::function<void(const SelectedCase&, CaseResult)> so_far;
  // Gets Floors::device_copies, once a case has run on a device.
  std::function<void(std::map<std::string, double>)> copy_floors;
};

class Bencher {
 public:
  Bencher(Runner& runner, const RunnerOptions& runner_options, BenchOptions options)
      : runner_(runner), runner_options_(runner_options), options_(std::move(options)) {}

  // The verdict is the tested subject's. If that fails in any repetition, nobody gets a figure; if
  // it skips, it keeps those of the steps before. The other subject loses those of the steps that
  // it fails or skips.
  CaseResult run(const SelectedCase& selected);

 private:
  Runner& runner_;
  const RunnerOptions& runner_options_;
  BenchOptions options_;
  bool has_copy_floors_ = false;
};

}  // namespace harness
