// A rank's process, and what its warden knows of it.
#pragma once

#include "faults/saboteur.h"
#include "warden/rank_client.h"

namespace harness {

class RunningRank {
 public:
  // Starts the process. Throws Skipped if its file calls are to be intercepted and cannot be.
  explicit RunningRank(StartRank start);

  void greet(const std::string& interface, const RankClient::Share& share);

  // Gives the rank that long for what it is asked next.
  void allow(double seconds, const std::string& activity);
  // What that is, as in "gather within 30 s".
  const std::string& awaited() const { return awaited_; }

  const StartRank& start() const { return start_; }
  const Capabilities& capabilities() const { return capabilities_; }
  Child& process() { return process_; }
  RankClient& client() { return client_; }
  Saboteur& saboteur() { return saboteur_; }

 private:
  const FileCalls* connect_file_calls();

  StartRank start_;
  FileCalls file_calls_;
  Child process_;
  RankClient client_;
  Saboteur saboteur_;
  Capabilities capabilities_;
  std::string awaited_;
};

}  // namespace harness
