// The warden, a process that runs beside each rank. It starts the rank, makes its inputs, injects
// its faults and checks its results. It kills the rank as soon as the supervisor is gone.
#pragma once

#include "protocol/descriptor.h"
#include "warden/rank_process.h"

namespace harness {

// Serves the supervisor's requests (messages.h) on `socket`, and exits when that closes. If
// `forked` is set, that process becomes the rank, and no new one is started.
[[noreturn]] void run_warden(Descriptor socket, std::optional<ForkedChild> forked = std::nullopt);

}  // namespace harness
