// Describes the model's states and jobs for a reproducer's plan (plan.h).
#pragma once

#include <map>

#include "model/model.h"
#include "protocol/channel.h"

namespace harness {

// A tensor refers to its values by their position in one table, which this class collects. So
// tensors with the same values get the same variable in the script.
class PlanStates {
 public:
  // Returns each rank's states by name, except those whose values are undefined.
  Json describe(const Model& model);
  Json describe(const State& state);
  Json describe(const Job& job);

  // Returns the table for all that has been described. An entry refers only to earlier ones.
  Json contents() const;

 private:
  Json describe(const Tensor& tensor);
  size_t position_of(const ContentPtr& content);

  std::vector<ContentPtr> contents_;
  std::map<const Content*, size_t> positions_;
};

}  // namespace harness
