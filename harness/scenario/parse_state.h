// TOML to declared states and plain values. Each throws ScenarioError.
#pragma once

#include "scenario/declaration.h"
#include "scenario/toml_value.h"

namespace harness {

Declaration parse_declaration(const TomlValue& value);

// A node of a state that has no tensor, tie or per_rank inside.
Node parse_plain_value(const TomlValue& value);

// The value as TOML has it: no key is special.
Node parse_literal(const TomlValue& value);

}  // namespace harness
