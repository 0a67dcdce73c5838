// From a declared state to what each rank holds of it.
#pragma once

#include "model/history.h"

namespace harness {

// One state for each member, with values and buffers. `device` is the run's. Throws ScenarioError.
std::vector<State> declare(const DeclaredState& declared, const Topology& topology,
                           const std::string& device, FreshValues& fresh);

// The nodes that it expands to on one rank, at most.
double node_count(const Declaration& declaration);

// The bytes of the elements in a flat or nested list. Throws ScenarioError.
std::string literal_bytes(const Node& values, const Shape& shape, const DType& dtype,
                          Location where);

// Throws ScenarioError if the tensor is partial and its dtype has no sums.
void check_summable(const Tensor& tensor, Location where);

}  // namespace harness
