// Installing a seccomp filter in a child, and handing its notifications to the parent.
//
// libseccomp compiles the filter (file_calls.h) but does not load it, because Debian 12's release
// cannot ask for kWaitKillably, and because a forked Python rank has no libseccomp.
#pragma once

#include <array>
#include <string>

#include "protocol/descriptor.h"

namespace harness {

// A compiled filter, and the seccomp(2) flags to install it with.
struct SeccompFilter {
  static constexpr unsigned kNewListener = 1U << 3;

  // Available from Linux 5.19. Without it a signal restarts a waiting call, which then counts
  // twice.
  static constexpr unsigned kWaitKillably = 1U << 5;
  static constexpr std::array kFlagsToTry = {kNewListener | kWaitKillably, kNewListener};

  std::string program;  // BPF instructions, as the kernel takes them.
};

// Installs the filter in the calling process, and sends the listener or the error to `socket`. Call
// it in the child, between fork and exec. shardproof/rank/forked_rank.py does the same in Python.
void install_filter(const SeccompFilter& filter, int socket);

// Receives in the parent the listener that `install_filter` has sent. Throws std::system_error if
// the system did not allow the filter, or ChannelClosed if the child is gone.
Descriptor receive_listener(int socket);

}  // namespace harness
