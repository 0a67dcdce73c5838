// TOML to a step's expectations, and to known failures. Each throws ScenarioError.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

Expect parse_expect(const TomlValue& table);

// Reads every key but `matrix`, which decides what cases the entry belongs to.
KnownFailure parse_known_failure(const TomlValue& table, size_t steps);

// Whether `message` holds a match of a pattern that parse_expect accepted.
bool message_matches(const std::string& pattern, const std::string& message);

}  // namespace harness
