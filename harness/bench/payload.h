// Asking the model what a case's measured steps move.
#pragma once

#include "bench/measurement.h"
#include "model/outline.h"

namespace harness {

// One for each step that is marked `measure`. Throws ScenarioError if such a step cannot be timed.
std::vector<Payload> payloads_of(const Case& scenario, const Settings& settings,
                                 const Outline& outline);

}  // namespace harness
