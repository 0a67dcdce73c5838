// Validates a case by running it through the model, with no ranks, and collects what running it for
// real will need.
#pragma once

#include "model/model.h"

namespace harness {

// After an interrupted save, both the old checkpoint and the new one are right. A timeline is one
// choice of version for every load of such a checkpoint.
struct CheckpointTimeline {
  LoadedVersions loaded_versions;
  // For each load in `loaded_versions`, the steps that finish saves newer than the version that it
  // finds. If a rank returned from one of those steps, finding the older version is wrong.
  std::map<int, std::vector<int>> newer_saves;

  // The step of a load that must be refused on this timeline, after which the case cannot go on. It
  // is 0 if the timeline runs to the end of the case.
  int ends_at = 0;
};

// What a valid case needs from the machine and from the subject (the code under test).
struct CaseAnalysis {
  struct StepNeeds {
    Topology topology;                   // The processes after the step.
    std::string state;                   // The name of the state that the step makes or changes.
    std::set<std::string> functions;     // The subject's functions that the step calls.
    bool leaves_save_in_flight = false;  // An async save is unfinished after the step.
  };

  Topology first;  // The processes before the first step.
  std::vector<StepNeeds> steps;

  // The timelines that fit the case's expectations. At least one runs to the end of the case.
  std::vector<CheckpointTimeline> timelines;
  std::set<std::string> devices;  // Every device that the case uses.

  // Whether the ranks' file calls must be intercepted, to inject a fault or hold an async save
  // back.
  bool intercepts_files = false;

  // The most tensor bytes held at one time, summed over all ranks: in total, and outside GPUs.
  double peak_bytes = 0;
  double peak_host_bytes = 0;
  Location peak_where;  // The place in the scenario that reaches `peak_host_bytes`.
};

// Throws ScenarioError if the steps make no sense together, contradict their own expectations or
// exceed a limit.
CaseAnalysis analyze_case(const Case& scenario, const ModelSettings& settings);

}  // namespace harness
