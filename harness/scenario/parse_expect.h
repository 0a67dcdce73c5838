// Parses a step's `expect` table and a scenario's known failures. The parsers throw ScenarioError.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

Expect parse_expect(const TomlValue& table);

// Parses a [[known_failure]] table of a case that has `steps` steps. The `matrix` key is left to
// the caller, because it decides which cases the entry belongs to.
KnownFailure parse_known_failure(const TomlValue& table, size_t steps);
KnownFailure parse_program_failure(const TomlValue& table, const Program& program);

// Whether `pattern` matches somewhere in the first 8000 bytes of `message`. The pattern must be one
// that a parser above accepted.
bool message_matches(const std::string& pattern, const std::string& message);

}  // namespace harness
