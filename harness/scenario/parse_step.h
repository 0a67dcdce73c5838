// TOML to steps. Each throws ScenarioError.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

Step parse_step(const TomlValue& table);

// The keys `ranks`, `members` and `mesh`, of a scenario or a restart.
TopologyChange parse_topology(const Fields& fields);

}  // namespace harness
