// The commands report and compare, which are written in Python and parse their own arguments.
#pragma once

#include <span>

namespace harness {

// Replaces this process with the Python program. `arguments` begins with the command's name. Throws
// std::runtime_error if Python cannot be started.
[[noreturn]] void run_report_command(std::span<char*> arguments);

}  // namespace harness
