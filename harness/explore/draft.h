// Turning a document that may make no sense into a valid scenario.
#pragma once

#include <optional>

#include "model/world.h"
#include "scenario/toml_value.h"

namespace harness {

// The document with `expect.error` on exactly the steps that the model refuses, and no other
// expectation. Unset if it is not a valid scenario even so. `name` is the scenario's.
std::optional<TomlValue> complete_draft(TomlValue document, const std::string& name,
                                        const Settings& settings);

}  // namespace harness
