// Runs a case again and again on one or two subjects, and turns the samples into measurements.
#pragma once

#include "bench/floors.h"

namespace harness {

struct BenchOptions {
  std::optional<SubjectProgram> against;
  int repetitions = 5;
  std::function<void(const std::string& activity)> progress;
};

class Bencher {
 public:
  Bencher(Runner& runner, const RunnerOptions& runner_options, BenchOptions options)
      : runner_(runner), runner_options_(runner_options), options_(std::move(options)) {}

  // The verdict is the tested subject's. A subject that fails in any repetition gets no figure; one
  // that skips keeps those of the steps before.
  CaseResult run(const SelectedCase& selected);

  // Empty unless a case has run on a device.
  const std::map<std::string, double>& device_copies() const { return device_copies_; }

 private:
  Runner& runner_;
  const RunnerOptions& runner_options_;
  BenchOptions options_;
  std::map<std::string, double> device_copies_;
};

}  // namespace harness
