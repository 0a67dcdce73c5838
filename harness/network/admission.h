// The handshake by which a warden that a launcher (such as torchrun, mpirun or srun) has started
// proves that it belongs to a run, and says which rank it serves.
//
// The warden sends one line with the run's secret token and its rank. The supervisor answers with
// one line: "admitted", or the reason for refusing.
#pragma once

#include <filesystem>
#include <list>
#include <optional>
#include <vector>

#include "network/tcp.h"

namespace harness {

// Returns the environment variables in which the known launchers put a task's rank. Unset them
// before starting a launcher, or a warden could read a value that the supervisor has inherited.
std::vector<std::string> rank_variables();

// Connects a warden to the supervisor, and returns the socket once it has been admitted. Throws
// std::runtime_error if the token or the rank is unknown, or the connection fails or is refused.
Descriptor join_supervisor(const Address& supervisor, const std::filesystem::path& token_file);

// A warden that has been admitted, and its position according to the launcher.
struct Admission {
  Descriptor socket;
  std::string host;
  int rank = 0;
  int ranks = 0;        // The number of tasks, or 0 if the launcher does not say.
  int local_rank = -1;  // The rank within its host, or -1 if the launcher does not say.
};

// Listens for wardens on behalf of the supervisor. Not thread-safe.
class AdmissionServer {
 public:
  // Listens on `address`, and writes a new token to `token_file`, which must not exist yet. Only
  // the file's owner can read it. Throws std::runtime_error.
  AdmissionServer(const Address& address, const std::filesystem::path& token_file);

  // Returns the address to which wardens should connect. It is never a wildcard.
  Address address() const;

  // Waits up to `milliseconds` for a warden. It may return nothing sooner, so call it in a loop.
  // Nothing that a peer without the token sends is parsed, and a silent peer delays no other.
  std::optional<Admission> admit(int milliseconds);

 private:
  // A peer that has connected, and as much of its line as has arrived.
  struct Connection {
    Descriptor socket;
    std::string line;
  };

  std::optional<Admission> answer(Connection& connection) const;

  Descriptor listener_;
  std::string token_;
  std::list<Connection> connections_;
};

}  // namespace harness
