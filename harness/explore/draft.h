// Turns a draft, a generated or shrunk TOML document that may make no sense, into a valid scenario.
#pragma once

#include <optional>

#include "model/model.h"
#include "scenario/toml_value.h"

namespace harness {

// Returns `document` with `expect.error` on exactly the steps that the model refuses,
// `expect.may_refuse` on the loads of a damaged checkpoint, and no other expectation. Returns
// nothing if the scenario is invalid even then. `name` is the scenario's name.
std::optional<TomlValue> complete_draft(TomlValue document, const std::string& name,
                                        const ModelSettings& settings);

}  // namespace harness
