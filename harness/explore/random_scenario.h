// Random valid scenarios.
#pragma once

#include "model/world.h"
#include "scenario/toml_value.h"

namespace harness {

// The same one for the same `number` and settings.
TomlValue random_scenario(const std::string& name, uint64_t number, const Settings& settings);

}  // namespace harness
