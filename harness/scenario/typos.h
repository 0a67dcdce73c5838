// Catches typos that would leave a scenario valid but make it test something other than what its
// author meant. Each function throws a ScenarioError with a suggestion if it finds one.
#pragma once

#include "scenario/toml_value.h"

namespace harness {

// Checks a table of a state that is about to be read as a plain dict. Refuses a key that looks like
// a misspelt special key, as in `{ tensr = [4] }`.
void refuse_misspelt_node(const TomlValue& table);

// Checks the subject named in a step's options or in a known failure. Refuses a name that is close
// to that of a built-in subject, or that ends in ".py" where the file's stem is meant.
void refuse_misspelt_subject(const std::string& name, Location where);

// Refuses a matrix variable that `document` does not use, and a value that is listed twice. Either
// would give cases that only seem to differ.
void check_matrix(const TomlValue& matrix, const TomlValue& document);

}  // namespace harness
