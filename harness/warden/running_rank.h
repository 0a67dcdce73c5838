// A rank's process, with the objects through which its warden talks to it and injects faults.
#pragma once

#include "faults/fault_injector.h"
#include "warden/rank_client.h"
#include "warden/rank_process.h"

namespace harness {

// A RunningRank must live until the warden exits, because its FaultInjector must.
class RunningRank {
 public:
  // Starts the rank's process. Throws what start_rank_process throws.
  RunningRank(StartRank start, const std::optional<ForkedChild>& forked);

  // Sends `hello` and stores the rank's capabilities. Call it before any other request. `interface`
  // is the network interface for the backend.
  void handshake(const std::string& interface, const RankClient::Share& share);

  // Gives the rank `seconds` from now to answer. `activity` names the request in a timeout's
  // message.
  void set_deadline(double seconds, const std::string& activity);

  // Describes the current deadline, as in "gather within 30 s".
  const std::string& awaited() const { return awaited_; }

  const StartRank& start() const { return start_; }
  const Capabilities& capabilities() const { return capabilities_; }
  Child& process() { return *process_.child; }
  RankClient& client() { return client_; }
  FaultInjector& fault_injector() { return fault_injector_; }

 private:
  StartRank start_;
  RankProcess process_;
  RankClient client_;
  FaultInjector fault_injector_;
  Capabilities capabilities_;
  std::string awaited_;
};

}  // namespace harness
