// Compares reported bytes with the model's, a block at a time.
#pragma once

#include "checker/memory_check.h"
#include "checker/stray.h"

namespace harness {

// Describes the first wrong element, if there is one; briefly unless asked to `explain`.
std::optional<std::string> check_bytes(const Site& site, const std::string& path,
                                       const Tensor& tensor, const LocalPair& local,
                                       const Report& report, bool explain);

// A path and a description for each watched buffer with a changed byte outside its tensors.
std::vector<std::pair<std::string, std::string>> check_margins(const State& state,
                                                               const ReportedState& seen,
                                                               const Report& report);

}  // namespace harness
