// Formats a scenario's TOML document for a person to read.
#pragma once

#include "scenario/toml_value.h"

namespace harness {

// Returns the text of a scenario file: the top-level keys first, then a section for each state and
// each step. Nested values are written inline.
std::string toml_text(const TomlValue& document);

}  // namespace harness
