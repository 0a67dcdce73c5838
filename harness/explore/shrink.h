// Making a failing scenario small.
#pragma once

#include <functional>
#include <optional>

#include "scenario/toml_value.h"

namespace harness {

// Returns the candidate, perhaps changed, if it is a valid scenario that fails in the same way.
using StillFails = std::function<std::optional<TomlValue>(TomlValue candidate)>;

// Tries ever smaller documents until no single reduction fails any more.
TomlValue shrink(TomlValue document, const StillFails& still_fails);

}  // namespace harness
