// A run's results for programs. docs/results.md describes both formats.
#pragma once

#include "output/summary.h"

namespace harness {

inline constexpr int kResultsFormat = 1;

std::string results_json(const RunSummary& run);
std::string results_junit(const RunSummary& run);

// Google Benchmark's own JSON. At most once in a process.
std::string results_benchmark(const RunSummary& run);

}  // namespace harness
