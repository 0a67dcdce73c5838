// What a run measured, and where: the facts by which results are told apart and compared.
#pragma once

#include <string>

namespace harness {

// As /proc/cpuinfo names it. Empty if it does not.
std::string cpu_model();

// $SHARDPROOF_COMMIT, or else the commit of the checkout that holds the working directory, with
// "-dirty" if tracked files have changed. Empty outside a checkout.
std::string tested_commit();

// $SHARDPROOF_MACHINE: the user's name for this machine, or for a pool of like ones.
std::string machine_name();

}  // namespace harness
