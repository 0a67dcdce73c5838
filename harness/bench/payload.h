// Uses the model to work out how many bytes each measured step of a case moves.
#pragma once

#include "model/case_analysis.h"
#include "results/measurement.h"

namespace harness {

// Returns a Payload for each step that is marked `measure`, in order. Throws ScenarioError if such
// a step cannot be timed, because it makes no call or is meant to fail.
std::vector<Payload> payloads_of(const Case& scenario, const ModelSettings& settings,
                                 const CaseAnalysis& analysis);

}  // namespace harness
