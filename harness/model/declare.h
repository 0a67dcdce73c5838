// Turns a declared state into what each rank holds of it.
#pragma once

#include "model/history.h"

namespace harness {

// Returns one state for each member, in the members' order, with its values and buffers set.
// `device` is for tensors that name none. Throws ScenarioError if the declaration does not fit the
// topology or is invalid in itself.
std::vector<State> declare(const DeclaredState& declared, const Topology& topology,
                           const std::string& device, FreshValues& fresh);

// Returns an upper bound on the nodes that the declaration expands to on one rank, without
// expanding it. Long strings count as several nodes.
double node_count(const Declaration& declaration);

// Encodes the numbers in a flat or nested list as a tensor's bytes. Throws ScenarioError if their
// count does not fit the shape or the dtype cannot hold one of them.
std::string literal_bytes(const Node& values, const Shape& shape, const DType& dtype,
                          Location where);

// Throws ScenarioError if the tensor is partial and PyTorch cannot add its dtype.
void check_summable(const Tensor& tensor, Location where);

}  // namespace harness
