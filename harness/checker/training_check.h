// The model cannot predict trained values, so the ranks' first report defines them
// (model/trained.h). This file reads those values from a report, and holds the checks that can run
// only once the values of all ranks have been pooled.
#pragma once

#include "checker/report.h"
#include "model/model.h"

namespace harness {

// Whether the named state, on any rank, has a trained value that no rank has reported yet.
bool has_unknown_values(const Model& model, const std::string& state);

// Returns the bytes that this rank contributes to those unknown values. A tensor that is missing or
// has the wrong size is skipped, and left for the Checker to report.
std::vector<ReportedBytes> reported_bytes(const Model& model, int rank, const std::string& state,
                                          const Report& report);

// Checks that training changed the tensors that it must change, and that expect.equal_to holds.
// Call this once the pooled values are known.
std::vector<Finding> check_training(const Model& model, const Effect& effect);

}  // namespace harness
