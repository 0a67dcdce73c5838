// A save's result is on disk, and only a load shows whether it is right.
#pragma once

#include "scenario/case.h"

namespace harness {

// Adds steps that load each measured save which the case itself leaves unread.
void add_read_backs(Case& scenario);

}  // namespace harness
