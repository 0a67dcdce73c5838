// What a command needs to define its own options, help and dispatch in its own file. Such a file
// offers one function, `void add_NAME_command(CLI::App& app, ChosenCommand& chosen)`, which
// main.cpp calls. It adds a subcommand whose callback sets `chosen`.
#pragma once

#include <functional>

#include "cli/commands.h"

namespace CLI {
class App;
}

namespace harness {

// Runs the command that the command line names, and returns the exit status. It is called after the
// parsing, so it must own the arguments that it reads.
using ChosenCommand = std::function<int()>;

// The groups of options that several commands share. `arguments` must outlive the parsing.

// PATH and --filter.
void add_selection_options(CLI::App& command, Arguments& arguments);
// --device and --seed.
void add_value_options(CLI::App& command, Arguments& arguments);
// --json, --junit and --scratch.
void add_output_options(CLI::App& command, Arguments& arguments);
// The subject and how its ranks start, with the output options.
void add_run_options(CLI::App& run, Arguments& arguments);

}  // namespace harness
