// Finding and wording the differences between a resumed step and a recorded one.
#pragma once

#include <optional>

#include "resume/step_report.h"

namespace harness::resume {

struct StepDifference {
  enum class Part { weights, buffers, optimizer_state, settings };

  Part part = Part::weights;
  int rank = 0;
  const StateItem* expected = nullptr;
  const StateItem* found = nullptr;  // Null if it is missing.
};

// Appends the differences in what the two steps began with. Only optimizer state can be missing: a
// model that one run calls at this step and the other does not is left out. Returns how many values
// were compared.
size_t find_differences(const StepReport& expected, const StepReport& found,
                        std::vector<StepDifference>& differences);

// Returns a line for each part of the state that differs, which names the ranks and the first key
// and says where the wrong value is from. The differences are those at recorded step `step`.
std::vector<std::string> describe_differences(const std::vector<StepDifference>& differences,
                                              const TrainingSteps& recorded, int step,
                                              bool is_restored_state);

// Returns `show_ranks`, or "all ranks" for those of `merge_ranks`.
std::string show_step_ranks(const std::vector<int>& ranks);

}  // namespace harness::resume
