// Parses a [[step]] table. The parsers throw ScenarioError.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

Step parse_step(const TomlValue& table);

// Parses the keys `ranks`, `members`, `mesh` and `hosts` of a scenario or of a restart step.
TopologyChange parse_topology(const Fields& fields);

// Reads a [submesh.NAME] table.
Submesh parse_submesh(const TomlValue& table);

}  // namespace harness
