// Validating a case by running it through the model, and what that shows it to need.
#pragma once

#include "model/world.h"

namespace harness {

struct Outline {
  struct StepNeeds {
    Topology topology;                // After the step.
    std::string state;                // The one that it makes or changes.
    std::set<std::string> functions;  // Of the subject's.
  };

  Topology first;
  std::vector<StepNeeds> steps;
  std::set<std::string> devices;
  double peak_bytes = 0;  // Over all ranks.
  Location peak_where;
};

// Throws ScenarioError.
Outline outline(const Case& scenario, const Settings& settings);

}  // namespace harness
