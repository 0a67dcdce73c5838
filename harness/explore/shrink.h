// Reduces a failing scenario to a small one that fails in the same way.
#pragma once

#include <functional>
#include <optional>

#include "scenario/toml_value.h"

namespace harness {

// Tests a candidate document. Returns it, possibly adjusted, if it is a valid scenario that still
// fails in the same way, and returns nothing otherwise.
using StillFails = std::function<std::optional<TomlValue>(TomlValue candidate)>;

// Applies one reduction at a time to `document`, such as removing a step or shortening a dimension,
// and keeps those that `still_fails` accepts. Returns when it accepts no further reduction.
TomlValue shrink(TomlValue document, const StillFails& still_fails);

}  // namespace harness
