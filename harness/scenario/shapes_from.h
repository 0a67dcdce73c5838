// Nodes that take their keys, shapes and dtypes from a real checkpoint.
#pragma once

#include "scenario/scenario.h"

namespace harness {

// Replaces each `{ shapes_from = PATH }` in the declaration. Throws ScenarioError.
void expand_shapes_from(TomlValue& declaration, Scenario::Extras& extras);

}  // namespace harness
