// The command `repro`, which shrinks a failing case and writes a script and a report for it.
#pragma once

#include "cli/options.h"

namespace harness {

// Adds the command to `app`. `chosen` must outlive the parsing.
void add_repro_command(CLI::App& app, ChosenCommand& chosen);

}  // namespace harness
