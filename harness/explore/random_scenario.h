// Generates the random scenarios that `shardproof explore` runs.
#pragma once

#include "model/model.h"
#include "scenario/toml_value.h"

namespace harness {

// Returns the TOML document of a valid random scenario called `name`. The same `number` and
// `settings` always give the same scenario. `with_faults` asks for one about async saves, faults
// and damage (random_faults.h).
TomlValue random_scenario(const std::string& name, uint64_t number, const ModelSettings& settings,
                          bool with_faults = false);

}  // namespace harness
