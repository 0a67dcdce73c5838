// Turning Ctrl-C into an exception, so that ranks are stopped and results are written.
#pragma once

namespace harness {

// Makes SIGINT, SIGTERM, SIGHUP and SIGPIPE set a flag instead of ending the process.
void catch_interrupts();

// Throws Interrupted if such a signal has arrived. Loops that wait must call it regularly.
// Thread-safe.
void check_interrupts();

// If the variable SHARDPROOF_CALLER holds the ID of this process's parent, this process gets
// SIGTERM once that parent is gone. The Python API sets it, so that nothing outlives a pytest that
// is killed. The variable is not passed on. Call this before starting a thread.
void end_with_caller();

}  // namespace harness
