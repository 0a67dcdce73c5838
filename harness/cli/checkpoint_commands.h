// The commands inspect, verify and diff.
#pragma once

#include <functional>

namespace CLI {
class App;
}

namespace harness {

// If the command line names one of them, parsing sets `chosen` to a function that runs it and
// returns the exit status.
void add_checkpoint_commands(CLI::App& app, std::function<int()>& chosen);

}  // namespace harness
