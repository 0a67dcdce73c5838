// The commands report and compare, which are written in Python and parse their own arguments.
#pragma once

#include <span>

namespace harness {

// Replaces this process. `arguments` begins with the command's name. Throws if Python cannot start.
[[noreturn]] void run_report_command(std::span<char*> arguments);

}  // namespace harness
