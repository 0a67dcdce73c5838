// The environment variables that a rank gets, beyond those of the supervisor.
#pragma once

#include <map>
#include <string>

#include "network/tcp.h"
#include "supervisor/warden_group.h"

namespace harness {

// Returns the settings for threads and for the allocator, which a process reads as it starts.
// Variables that the user has set are left out. With `timed`, the allocator keeps its defaults.
std::map<std::string, std::string> startup_variables(bool timed);

// Returns where `rank` would be if torchrun had started `ranks` ranks on `hosts` hosts. Each host
// has consecutive ranks. If they do not divide evenly, the first hosts have one more.
WardenGroup::Place simulated_place(int rank, int ranks, int hosts);

// Returns the variables that torchrun gives each of its workers. Libraries such as Accelerate find
// their rank there. `run` is the run's ID.
std::map<std::string, std::string> torchrun_variables(int rank, int ranks,
                                                      const WardenGroup::Place& place,
                                                      const Address& master,
                                                      const std::string& run);

}  // namespace harness
