// Writing a scenario's document as a file that a person would want to read.
#pragma once

#include "scenario/toml_value.h"

namespace harness {

std::string toml_text(const TomlValue& document);

}  // namespace harness
