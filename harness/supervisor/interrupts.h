// Turning Ctrl-C into an exception, so that ranks are stopped and results are written.
#pragma once

namespace harness {

// Makes SIGINT, SIGTERM, SIGHUP and SIGPIPE set a flag instead of ending the process.
void catch_interrupts();

// Throws Interrupted if such a signal has arrived. Loops that wait must call it regularly.
// Thread-safe.
void check_interrupts();

}  // namespace harness
