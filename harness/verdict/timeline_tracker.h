// Tracking what a case's interrupted saves have left on disk, across ranks and restarts.
#pragma once

#include "model/case_analysis.h"
#include "verdict/outcome.h"

namespace harness {

// After an interrupted save, the old checkpoint and the new one are both right. A timeline is one
// way in which all of a case's interrupted saves may turn out. The tracker starts with every
// timeline, and discards those that a load contradicts.
//
// Steps count from 1. A checkpoint's version is the step that saved it, and 0 means no checkpoint.
class TimelineTracker {
 public:
  explicit TimelineTracker(std::vector<CheckpointTimeline> timelines)
      : timelines_(std::move(timelines)) {}

  // Returns the version that each load of an interrupted checkpoint has found so far, by step.
  const LoadedVersions& loaded_versions() const { return loaded_versions_; }

  // Returns the versions that a load at `step` may find, oldest first. The result is empty unless
  // the step loads an interrupted checkpoint.
  std::vector<int> versions_at(int step) const;

  // Narrows the timelines by a step's outcomes; call it after every step. Marks the outcomes as
  // wrong if the ranks have loaded different versions, or a version older than a save from which
  // some rank returned.
  void observe(int step, Outcomes& outcomes);

  // Returns whether `step` was a load that rightly found no checkpoint to continue from, which ends
  // the case.
  bool ends_at(int step) const { return timelines_[0].ends_at == step; }

 private:
  // The timelines that agree with everything observed so far.
  std::vector<CheckpointTimeline> timelines_;

  LoadedVersions loaded_versions_;

  // For each step in which a call returned, one rank on which it did.
  std::map<int, int> returned_;
};

}  // namespace harness
