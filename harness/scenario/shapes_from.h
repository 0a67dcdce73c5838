// Lets a declared state take its keys, shapes and dtypes from a real checkpoint.
#pragma once

#include "scenario/scenario.h"

namespace harness {

// Replaces each `{ shapes_from = PATH }` in `declaration` with the tree of that checkpoint, which
// is cached in `extras`. Throws ScenarioError.
void expand_shapes_from(TomlValue& declaration, Scenario::Extras& extras);

}  // namespace harness
