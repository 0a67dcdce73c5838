// Creating the process of a warden's rank, either by starting the subject's program or by taking
// over a process that the fork server has made (supervisor/fork_server.h).
#pragma once

#include <memory>

#include "faults/file_calls.h"
#include "process/child.h"
#include "warden/messages.h"

namespace harness {

// A child of this process that has imported PyTorch, and waits on `socket` to become a rank.
struct ForkedChild {
  pid_t pid = 0;
  int socket = -1;
};

struct RankProcess {
  std::unique_ptr<Child> child;
  std::unique_ptr<FileCalls> file_calls;  // Null if none are intercepted.
};

// Takes over `forked`, including its socket, or else starts `start.command`. Throws Skipped if all
// file calls are to be intercepted and the system does not allow that, or std::runtime_error if the
// process cannot be started.
RankProcess start_rank_process(const StartRank& start, const std::optional<ForkedChild>& forked);

}  // namespace harness
