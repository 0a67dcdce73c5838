// Parses the nodes of a declared state, and plain values. The parsers throw ScenarioError.
#pragma once

#include "scenario/declaration.h"
#include "scenario/toml_value.h"

namespace harness {

// Parses one node of a state and all below it. A table is a dict unless it has a special key, such
// as `tensor`, `tuple` or `tied`.
Declaration parse_declaration(const TomlValue& value);

// Parses a node in the same notation, which must have no tensor, tie, repeat or per_rank inside.
Node parse_plain_value(const TomlValue& value);

// Converts a TOML value as it stands: every table becomes a dict, and no key is special.
Node parse_literal(const TomlValue& value);

}  // namespace harness
