// Makes timed saves checkable. A save's result is on disk, so only a load shows whether it is
// right.
#pragma once

#include "scenario/case.h"

namespace harness {

// For each save with a `measure` key whose checkpoint the case does not load next, adds steps that
// load the checkpoint and then drop the result.
void add_read_backs(Case& scenario);

}  // namespace harness
