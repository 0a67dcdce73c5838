// Getting the stack traces of a rank that hangs.
#pragma once

#include <sys/types.h>

#include "warden/messages.h"

namespace harness {

// The signal on which a rank writes its stacks, and the file that it writes them to. `hello` tells
// the rank both. It is a real-time signal because jobs often use SIGUSR1 and SIGUSR2 themselves.
int stack_signal();
std::string stack_file(const StartRank& start);

// Signals the rank, and waits a few seconds for its stacks. Returns them, or a line that says why
// there are none. The rank must have said that it handles the signal, which would otherwise kill
// it.
std::string fetch_stacks(pid_t rank, const StartRank& start);

}  // namespace harness
