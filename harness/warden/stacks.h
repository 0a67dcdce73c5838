// Asking a rank that hangs where it is.
#pragma once

#include <sys/types.h>

#include "warden/messages.h"

namespace harness {

// What `hello` tells the rank. Jobs often have uses of their own for SIGUSR1 and SIGUSR2.
int stack_signal();
std::string stack_file(const StartRank& start);

// For a rank that has said that it handles the signal.
std::string fetch_stacks(pid_t rank, const StartRank& start);

}  // namespace harness
