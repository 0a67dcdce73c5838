// The keeper is the process between shardproof and one start of the user's command. It adopts every
// process that the command leaves, also those in sessions of their own, such as torchrun's workers.
// When its socket closes, which also happens if shardproof is killed, it kills them all.
#pragma once

#include <string>
#include <vector>

#include "protocol/descriptor.h"

namespace harness::resume {

// The body of the keeper. It runs `command` in `folder`, under the file-call filter. On `socket` it
// first sends the filter's listener, and then one number when the command has ended: its wait
// status, or minus the errno value if it could not be started.
[[noreturn]] void run_keeper(Descriptor socket, const std::string& folder,
                             const std::vector<std::string>& command);

}  // namespace harness::resume
