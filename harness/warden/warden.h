// The process that stands beside each rank: it starts the rank, makes its inputs and checks its
// results, and kills it as soon as the supervisor is gone.
#pragma once

#include "protocol/descriptor.h"

namespace harness {

// Serves the supervisor on that socket, and exits when it closes.
[[noreturn]] void run_warden(Descriptor socket);

}  // namespace harness
