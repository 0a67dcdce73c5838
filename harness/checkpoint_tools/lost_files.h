// Finds the files that a folder ought to hold and does not, from how Trainer, Accelerate, PEFT,
// Lightning and DeepSpeed lay out a checkpoint. No index names these files, and some of the
// libraries resume without them, and without an error.
#pragma once

#include "checkpoint_tools/part.h"

namespace harness {

// Adds a damaged part for each. The folder's own files must have been sorted into parts.
void find_lost_files(Listing& listing);

// Adds a damaged part if the folder is named as a checkpoint is, such as checkpoint-500, and holds
// none. Its subfolders' parts must have been added.
void check_holds_checkpoint(Listing& listing);

}  // namespace harness
