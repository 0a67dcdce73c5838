// Turning Ctrl-C into an exception, so that ranks are stopped and results are written.
#pragma once

namespace harness {

void catch_interrupts();

// Throws Interrupted if a signal has arrived since catch_interrupts.
void check_interrupts();

}  // namespace harness
