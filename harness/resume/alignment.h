// Finding, from its weights, the recorded step at which a start of the program has resumed.
#pragma once

#include <optional>

#include "resume/step_report.h"

namespace harness::resume {

// The rank under which `merge_ranks` puts a job's state.
inline constexpr int kAllRanks = -1;

// Joins the ranks' reports of each of the first `steps` steps into one, with digests of whole
// tensors. A value that should be the same on several ranks and is not gets the text kDisagreement.
TrainingSteps merge_ranks(const TrainingSteps& ranks, int steps);
inline constexpr std::string_view kDisagreement = "a different value on each rank";

struct Alignment {
  // How many recorded steps lie before the resumed run's first.
  int step = 0;

  // How many steps the resumed run took before it loaded its checkpoint. They do not count.
  int skipped = 0;

  // Nothing was restored, and the weights are not those that the recorded run began with either,
  // as in a program that sets no seed.
  bool has_new_weights = false;

  // The ranks or the shards are not those of the recording, so only whole tensors can be compared.
  bool has_other_layout = false;
};

// A resumed run may take this many steps before its alignment is certain.
inline constexpr int kStepsToAlign = 3;

// Both runs must have taken a step. Returns nothing if their models have no parameter in common.
std::optional<Alignment> align(const TrainingSteps& recorded, const TrainingSteps& resumed);

}  // namespace harness::resume
