// Showing where a rank's threads are, when its warden asks.
#pragma once

#include <string>

namespace harness {

// From now on, that signal appends to the file the stack of every thread that is running code of
// the program's own, the main thread first. The next signal number is used too.
void write_stacks_on_signal(int signal, const std::string& file);

}  // namespace harness
