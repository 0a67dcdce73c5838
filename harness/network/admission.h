// How a launched warden proves that it belongs to a run, and says which rank it keeps. It sends one
// line, and gets one back: "admitted", or the reason why not.
#pragma once

#include <filesystem>
#include <list>
#include <optional>
#include <vector>

#include "network/tcp.h"

namespace harness {

// The variables from which a warden takes its place. Values that the supervisor has inherited must
// not reach it.
std::vector<std::string> rank_variables();

// The warden's side. Throws std::runtime_error.
Descriptor join_supervisor(const Address& supervisor, const std::filesystem::path& token_file);

struct Arrival {
  Descriptor socket;
  std::string host;
  int rank = 0;
  int ranks = 0;        // 0 if the launcher does not say.
  int local_rank = -1;  // Likewise -1.
};

// The supervisor's side.
class Door {
 public:
  // Writes a new token to the file, which only its owner can read. Throws std::runtime_error.
  Door(const Address& address, const std::filesystem::path& token_file);

  // Where wardens are to connect.
  Address address() const;

  // Waits that long at most. Nothing that a caller without the token sends is parsed, and one that
  // sends nothing holds nobody up.
  std::optional<Arrival> admit(int milliseconds);

 private:
  struct Visitor {
    Descriptor socket;
    std::string line;
  };

  std::optional<Arrival> answer(Visitor& visitor) const;

  Descriptor listener_;
  std::string token_;
  std::list<Visitor> visitors_;
};

}  // namespace harness
