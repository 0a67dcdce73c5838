// Random states, as TOML.
#pragma once

#include "explore/dice.h"
#include "model/topology.h"

namespace harness {

// An inline table. States with one `tree_seed` mostly have the same keys, shapes and dtypes, so
// that one can be another's template; `style` decides the rest. Unless `sharded`, all tensors are
// plain.
std::string random_state(uint64_t tree_seed, Dice& style, const Topology& topology, bool sharded);

// For a tensor with that many dimensions.
std::string random_layout(Dice& dice, const Shape& mesh, int64_t dims, bool may_sum);

std::string random_dtype(Dice& dice);
std::string random_memory(Dice& dice);

}  // namespace harness
