// Reading trained values from a rank's report, and the checks that need all ranks' readings.
#pragma once

#include "checker/report.h"
#include "model/world.h"

namespace harness {

// Whether that state, on any rank, has a trained value that no rank has shown yet.
bool has_unknown_values(const World& world, const std::string& state);

// What the rank shows of those. A tensor that is not as the model says is left to the checker.
std::vector<Glimpse> glimpse(const World& world, int rank, const std::string& state,
                             const Report& report);

// Once they are known: that training changed what it must, and that expect.equal_to holds.
std::vector<Finding> check_training(const World& world, const Effect& effect);

}  // namespace harness
