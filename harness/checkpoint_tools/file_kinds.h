// Tells what a single file is, from its name and its first bytes.
#pragma once

#include <string>

#include "checkpoint_tools/part.h"

namespace harness {

// Adds the part for a file that belongs to no checkpoint of many files. A file whose name promises
// a checkpoint is taken for one whatever it holds, so that damage to its start is reported.
void add_by_kind(Listing& listing, const std::string& name);

}  // namespace harness
