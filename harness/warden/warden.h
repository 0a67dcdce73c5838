// The process that stands beside each rank: it starts the rank, makes its inputs and checks its
// results, and kills it as soon as the supervisor is gone.
#pragma once

namespace harness {

// Serves the supervisor on the inherited socket, and exits when that closes.
[[noreturn]] void run_warden();

}  // namespace harness
