// The reference's fork server. Loading LibTorch is most of a rank's start-up time, so one process
// loads it and forks the ranks. supervisor/fork_server.h describes the scheme, and
// shardproof/rank/fork_server.py is the same server for Python ranks.
#pragma once

namespace harness {

// Serves the supervisor's requests on the inherited socket. `binary` is the path of shardproof.
//
// Returns only in a new rank, which is then set up as if its warden had started it. The server
// itself throws ChannelClosed once the supervisor is gone, or std::runtime_error if it cannot fork
// safely. Call it before any thread is started or any device is used.
void serve_forks(const char* binary);

}  // namespace harness
