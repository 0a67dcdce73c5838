// Generates the steps of a random scenario about async saves, faults and damage.
#pragma once

#include <string>

#include "explore/rng.h"
#include "model/topology.h"

namespace harness {

// Returns TOML text that declares the states "a" and "b", with only what any subject can save.
std::string ordinary_states(Rng& rng, const Topology& topology);

// Returns [[step]] tables as TOML text. They save the state "a" or "b" once or twice, with
// something in the way of a save or of its checkpoint, and then load it. The model may find them
// invalid.
std::string random_fault_steps(Rng& rng, const Topology& topology);

}  // namespace harness
