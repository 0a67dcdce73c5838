// `shardproof init`, which writes a starter subject and scenario.
#pragma once

#include "cli/options.h"

namespace harness {

void add_init_command(CLI::App& app, ChosenCommand& chosen);

}  // namespace harness
