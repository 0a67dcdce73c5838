// Compares the values of two states, regardless of how each is spread over the ranks.
#pragma once

#include "model/state.h"

namespace harness {

class TrainedValues;
class Model;

struct Difference {
  std::string path;
  std::string text;  // "expected ..., found ..."
};

// Compares two states whose tensors are whole, bit for bit. If `trained` is given, a tensor whose
// trained values it does not know yet counts as equal.
std::vector<Difference> differences(const State& expected, const State& found,
                                    const TrainedValues* trained = nullptr);

// Compares `result`, the state that the latest step made, with the state that the step's
// expect.equal_to names, which must be set. That name may refer to a state from before a restart.
// States whose leaves differ by rank are compared rank by rank. Throws ScenarioError if the two
// cannot be compared.
std::vector<Difference> differences_from_equal(const Model& model, const std::string& result);

}  // namespace harness
