// Generates the random scenarios that `shardproof explore` runs.
#pragma once

#include "model/model.h"
#include "scenario/toml_value.h"

namespace harness {

// Returns the TOML document of a valid random scenario called `name`. The same `number` and
// `settings` always give the same scenario.
TomlValue random_scenario(const std::string& name, uint64_t number, const ModelSettings& settings);

}  // namespace harness
