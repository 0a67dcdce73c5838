// Compares the bytes that a rank reports with the model's, one block at a time. Both functions
// throw std::runtime_error if the report itself is malformed.
#pragma once

#include "checker/memory_check.h"
#include "checker/value_origin.h"

namespace harness {

// Checks one local tensor, and returns a description if an element is wrong. With `explain`, the
// description gives the first wrong element and its likely origin, which may take a fetch from the
// rank. Without it, the description says only that values are wrong.
std::optional<std::string> check_bytes(const ValueLocation& location, const std::string& path,
                                       const Tensor& tensor, const LocalPair& local,
                                       const Report& report, bool explain);

// Checks that the padding and the bytes beside views are untouched. For each watched buffer in
// which such a byte changed, returns the path of a nearby tensor and a description.
std::vector<std::pair<std::string, std::string>> check_margins(const State& state,
                                                               const ReportedState& seen,
                                                               const Report& report);

}  // namespace harness
