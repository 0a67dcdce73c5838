// Detects that a peer has died or given up. NCCL cannot, when no socket joins the two ranks.
//
// Each rank listens on a TCP port, and never accepts or reads. The kernel keeps connections to that
// port open for as long as the rank listens, even while the process is stopped, and refuses or
// resets them afterwards.
#pragma once

#include <string>
#include <vector>

namespace shardproof::detail {

class PeerMonitor {
 public:
  // Listens on that network interface or, if it is empty, on the first that is not loopback.
  // Throws Error (unsupported).
  explicit PeerMonitor(const std::string& interface);
  PeerMonitor(const PeerMonitor&) = delete;
  ~PeerMonitor();

  // The bytes of a sockaddr, for the other ranks' `set_addresses`.
  std::string own_address() const;

  // Takes every rank's address, in order of position, and tries each one. All ranks must be
  // listening. A peer that cannot be reached now is never reported as gone.
  void set_addresses(const std::vector<std::string>& addresses);

  // This does not block, so it may take a second call to notice. Only one thread at a time may call
  // it.
  bool is_gone(int peer);

  // Makes the peers see this rank as gone. Any thread may call it.
  void stop_listening();

 private:
  struct Peer {
    std::string address;  // A sockaddr. Empty if it cannot be reached.
    int socket = -1;
    bool is_gone = false;
  };

  int listener_ = -1;
  std::vector<Peer> peers_;
};

}  // namespace shardproof::detail
