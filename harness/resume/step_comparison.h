// Judging a resumed run's steps against the recorded ones. Pure.
#pragma once

#include "resume/alignment.h"
#include "resume/step_differences.h"

namespace harness::resume {

struct Divergence {
  std::string cause;  // The same wherever the same fault shows.
  std::vector<std::string> lines;
};

class StepComparison {
 public:
  // Both runs must outlive this object.
  StepComparison(const TrainingSteps& recorded, const TrainingSteps& resumed,
                 const Alignment& alignment);
  StepComparison(const StepComparison&) = delete;
  StepComparison& operator=(const StepComparison&) = delete;

  // Compares the state that the first step began with, and that of each optimizer at its own first
  // step. Adds the number of values that it compared to `values`.
  std::optional<Divergence> in_restored_state(size_t& values) const;

  // Compares all steps bit for bit.
  std::optional<Divergence> in_later_steps() const;

  // For a program whose weights differ from run to run, compares what must be the same even so:
  // the generators that every step draws from, and those hyperparameters and inputs that `second`,
  // another run from the same folder, has too. If `second` is null, it compares them all.
  std::optional<Divergence> in_repeatable_parts(const StepComparison* second) const;

  // Whether the two runs, from the same folder, have computed the same weights.
  bool computes_the_same_as(const StepComparison& second) const;

  // Whether the first difference is in the rounding of the first step's gradients. DDP sums them in
  // another order in the first step of a process, which matters on more than two ranks.
  bool differs_by_rounding() const;

  // The number of steps that both runs have, on every rank.
  int steps() const;

 private:
  struct Pair {
    const StepReport& expected;
    const StepReport& found;
  };
  std::vector<Pair> pairs(int index) const;
  std::vector<StepDifference> differences_before(int index, size_t* values = nullptr) const;
  std::vector<int> ranks_with_other_result(int index) const;
  std::optional<int> first_other_result() const;
  std::optional<Divergence> in_copies() const;
  std::optional<Divergence> in_inputs(int index) const;
  std::optional<Divergence> in_generators(int index, bool counts_torch) const;
  Divergence explain(int index) const;
  int shown(int index) const { return recorded_.shown_step(alignment_.step + index + 1); }

  Alignment alignment_;
  TrainingSteps merged_recorded_, merged_resumed_;  // Used if the layouts differ.
  const TrainingSteps& recorded_;
  const TrainingSteps& resumed_;
};

}  // namespace harness::resume
