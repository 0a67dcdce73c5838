// The three ways to start the wardens of a pool: as children of this process, as children of a fork
// server, or as tasks of a launcher such as srun.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "supervisor/fork_server.h"
#include "warden/messages.h"

namespace harness {

// Owns the connections to a pool's wardens, one for each rank. Not thread-safe.
class WardenGroup {
 public:
  // A rank's position on its host, and that host's position among the pool's hosts.
  struct Place {
    int local_rank = 0;
    int local_ranks = 0;
    int host = 0;  // Hosts are numbered in the order of their first ranks.
    int hosts = 1;
    std::string address = "127.0.0.1";
  };

  // Stops the wardens, and returns once those that can be reached are gone.
  virtual ~WardenGroup() = default;

  virtual Channel& channel(int rank) = 0;
  virtual Place place(int rank) const = 0;

  // Returns the outcome for a rank whose warden's connection has broken. `went_silent` means that
  // its host stopped answering. Throws std::runtime_error if the cause can only be a failure of the
  // harness, as with a warden that no launcher has started.
  virtual Outcome loss(int rank, bool went_silent) = 0;
};

// Returns the file that takes the output of a rank and its warden.
using LogFileOfRank = std::function<std::filesystem::path(int)>;

// Starts the wardens as children of this process.
std::unique_ptr<WardenGroup> start_children(int ranks, const LogFileOfRank& log_file);

// Forks each rank's warden from its entry in `servers`. Returns null if one of the servers cannot
// fork.
std::unique_ptr<WardenGroup> fork_wardens(const std::vector<ForkServer*>& servers,
                                          const LogFileOfRank& log_file);

struct Launcher {
  // A shell command in which {ranks} stands for the number of tasks. The warden's command line is
  // appended to it. If it is empty, no launcher is used.
  std::string command;

  // The address on which the supervisor listens for wardens.
  std::string listen = "127.0.0.1";

  double seconds_to_start = 300;
};

// Runs the launcher, and waits until all wardens have connected. `folder` belongs to the pool and
// gets the token file, so all hosts must share it. `log` takes the launcher's output. Throws
// Interrupted, or std::runtime_error with the end of `log`.
std::unique_ptr<WardenGroup> launch(const Launcher& launcher, int ranks,
                                    const std::filesystem::path& folder,
                                    const std::filesystem::path& log);

}  // namespace harness
