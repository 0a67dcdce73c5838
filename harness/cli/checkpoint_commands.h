// The commands inspect, verify and diff, which read stored checkpoints and start no ranks.
#pragma once

#include "cli/options.h"

namespace harness {

// Adds the three commands to `app`. If the command line names one of them, parsing sets `chosen` to
// a function that runs it and returns the exit status. `chosen` must outlive the parsing.
void add_checkpoint_commands(CLI::App& app, ChosenCommand& chosen);

}  // namespace harness
