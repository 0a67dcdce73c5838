// Whether two states hold the same values, however each is spread over the ranks.
#pragma once

#include "model/state.h"

namespace harness {

class TrainedValues;
class World;

struct Difference {
  std::string path;
  std::string text;  // "expected ..., found ..."
};

// Of two states with whole tensors, bit for bit. Tensors that `trained` does not know yet, if it is
// given, count as equal.
std::vector<Difference> differences(const State& expected, const State& found,
                                    const TrainedValues* trained = nullptr);

// How the result of the step just taken differs from the state that its expect.equal_to names.
// Throws ScenarioError if they cannot be compared.
std::vector<Difference> differences_from_equal(const World& world, const std::string& result);

}  // namespace harness
