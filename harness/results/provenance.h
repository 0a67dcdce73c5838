// Identifies the code that a run tested and the machine that it ran on, so that results can be told
// apart and compared.
#pragma once

#include <string>

namespace harness {

// Returns the processor's name from /proc/cpuinfo, or an empty string if that gives none.
std::string cpu_model();

// Returns $SHARDPROOF_COMMIT if it is set. Otherwise returns the commit of the git checkout that
// holds the working directory, with "-dirty" appended if tracked files have changed, or an empty
// string outside a checkout.
std::string tested_commit();

// Returns $SHARDPROOF_MACHINE, the user's name for this machine or for a pool of similar machines.
// It is empty if the variable is not set.
std::string machine_name();

}  // namespace harness
