// Starting ranks quickly, by forking them from a process that has already loaded PyTorch. Python
// subjects and the reference have such a server: shardproof/rank/fork_server.py, and
// ranks/cpp/fork_server.h.
//
// For each rank the server forks twice. The grandchild becomes the rank, and the child executes
// `shardproof forked-warden`. So a warden is its rank's parent, exactly as when it starts the rank
// itself. A Python subject is imported only after the fork.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>

#include "process/child.h"

namespace harness {

// A handle to one server process. Thread-safe. The server is killed when the handle is destroyed,
// and exits if the supervisor dies.
class ForkServer {
 public:
  // Starts the server and returns at once, while it is still importing.
  explicit ForkServer(const ChildOptions& options);

  // Returns the socket of a new warden, whose rank writes to `log`.
  //
  // Returns nothing, now and from then on, if the server cannot fork safely or has failed. Start
  // the rank afresh then, which also reports any trouble with the interpreter. Throws Interrupted.
  std::optional<Channel> fork_warden(const std::filesystem::path& log);

 private:
  std::mutex mutex_;
  std::optional<Child> process_;  // Unset once the server has failed.
};

// The fork servers of one run. Thread-safe.
//
// Forked processes share their server's hash seed. That would hide bugs in code that needs a set to
// have the same order in all processes. So a subject with a random hash seed gets two servers,
// which take turns from rank to rank and from restart to restart.
class ForkServers {
 public:
  // `environment` holds the variables that must be set before a server starts.
  ForkServers(std::filesystem::path log_folder, std::map<std::string, std::string> environment)
      : log_folder_(std::move(log_folder)), environment_(std::move(environment)) {}

  // Returns one of the two servers that `program` runs, chosen by the parity of `turn`, and starts
  // it on first use. The reference is valid for as long as this object lives.
  ForkServer& get(const std::vector<std::string>& program, int turn);

 private:
  std::filesystem::path log_folder_;
  std::map<std::string, std::string> environment_;
  std::mutex mutex_;
  std::map<std::pair<std::vector<std::string>, int>, ForkServer> servers_;
};

}  // namespace harness
