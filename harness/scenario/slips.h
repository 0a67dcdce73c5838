// Slips that would leave a scenario valid, but testing something else than its author means. Each
// function throws ScenarioError with a suggestion.
#pragma once

#include "scenario/toml_value.h"

namespace harness {

// For a table of a state that is about to become a plain dict.
void refuse_misspelt_node(const TomlValue& table);

// For the name under which options or a known failure are recorded.
void refuse_misspelt_subject(const std::string& name, Location where);

// A name that `document` does not use, and a value that is listed twice, give cases that only seem
// to differ.
void check_matrix(const TomlValue& matrix, const TomlValue& document);

}  // namespace harness
