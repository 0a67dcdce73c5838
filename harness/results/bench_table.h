// Formats a case's benchmark measurements as a table for the console.
#pragma once

#include "results/case_result.h"

namespace harness {

// Returns a table with a row for each measured step and subject, followed by notes on timings that
// are missing or unrepresentative. Returns an empty string if there are no rows and no notes.
std::string bench_table(const CaseResult& result);

}  // namespace harness
