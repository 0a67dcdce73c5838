// Validating a case by running it through the model, and what that shows it to need.
#pragma once

#include "model/world.h"

namespace harness {

// One way in which a case's interrupted saves may turn out, and which fits its expectations.
struct Course {
  Discoveries discoveries;
  // For each of those loads, the steps that finish saves newer than the one that it finds.
  std::map<int, std::vector<int>> newer_saves;
  int ends_at = 0;  // A load that must be refused, after which the case cannot go on; or 0.
};

struct Outline {
  struct StepNeeds {
    Topology topology;                // After the step.
    std::string state;                // The one that it makes or changes.
    std::set<std::string> functions;  // Of the subject's.
    bool leaves_save_in_flight = false;
  };

  Topology first;
  std::vector<StepNeeds> steps;
  std::vector<Course> courses;  // At least one.
  std::set<std::string> devices;
  bool intercepts_files = false;  // For a fault, or to hold an async save back.
  double peak_bytes = 0;          // Over all ranks.
  double peak_host_bytes = 0;
  Location peak_where;  // Of the latter.
};

// Throws ScenarioError.
Outline outline(const Case& scenario, const Settings& settings);

}  // namespace harness
