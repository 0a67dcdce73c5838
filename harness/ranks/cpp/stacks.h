// Writes the stack traces of a rank's threads when its warden asks, to show where a rank hangs.
#pragma once

#include <string>

namespace harness {

// Installs a handler for `signal` that appends stack traces to `file`: first the main thread's,
// then that of every thread that is running the program's own code. It also takes over `signal` + 1
// and starts a background thread. Call it once.
void write_stacks_on_signal(int signal, const std::string& file);

}  // namespace harness
