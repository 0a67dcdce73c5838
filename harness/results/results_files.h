// Formats a run's results for other programs. Each function returns the whole text of a file.
// docs/running.md describes the JSON and JUnit formats.
#pragma once

#include "results/summary.h"

namespace harness {

// The version of the JSON format, which is written under the key "format".
inline constexpr int kResultsFormat = 1;

std::string results_json(const RunSummary& run);
std::string results_junit(const RunSummary& run);

// Returns the measurements as Google Benchmark's JSON. It initializes and shuts down that library,
// so call it at most once in a process.
std::string results_benchmark(const RunSummary& run);

}  // namespace harness
