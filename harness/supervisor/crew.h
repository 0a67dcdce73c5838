// The wardens of one pool: this process's own children, or tasks of a launcher.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "warden/messages.h"

namespace harness {

class Crew {
 public:
  struct Place {
    int local_rank = 0;
    int local_ranks = 0;
    int host = 0;  // Numbered in the order of their first ranks.
    int hosts = 1;
    std::string address = "127.0.0.1";
  };

  virtual ~Crew() = default;  // Returns once the wardens that can be reached are gone.

  virtual Channel& channel(int rank) = 0;
  virtual Place place(int rank) const = 0;

  // For a warden whose connection has broken: what that means for its rank. Throws
  // std::runtime_error if it can only be the harness's own failure.
  virtual Outcome loss(int rank, bool went_silent) = 0;
};

// `log_file` names the file for each warden's own output.
std::unique_ptr<Crew> start_children(int ranks,
                                     const std::function<std::filesystem::path(int)>& log_file);

struct Launcher {
  std::string command;  // For the shell, with {ranks} in it. Empty: no launcher.
  std::string listen = "127.0.0.1";
  double seconds_to_start = 300;
};

// `folder` is the pool's own. Throws Interrupted, or std::runtime_error with the end of `log`.
std::unique_ptr<Crew> launch(const Launcher& launcher, int ranks,
                             const std::filesystem::path& folder, const std::filesystem::path& log);

}  // namespace harness
