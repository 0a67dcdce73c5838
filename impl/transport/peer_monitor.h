// Tells whether a peer has died or given up, which NCCL cannot where no socket joins the two.
//
// Each rank listens on a TCP port, and never accepts or reads. The kernel holds connections to it
// for as long as the rank keeps the port, even while it is stopped, and refuses or resets them
// after.
#pragma once

#include <string>
#include <vector>

namespace shardproof::detail {

class Lifelines {
 public:
  // Listens on that network interface or, if it is empty, on the first that is not loopback.
  // Throws Error (unsupported).
  explicit Lifelines(const std::string& interface);
  Lifelines(const Lifelines&) = delete;
  ~Lifelines();

  std::string own_address() const;

  // Takes every rank's address, while all of them are listening. A peer that cannot be reached now
  // is never called gone.
  void meet(const std::vector<std::string>& addresses);

  // Does not block, so it may take a second call to notice. For one thread at a time.
  bool is_gone(int peer);

  // Makes this rank gone to its peers. For any thread.
  void cut();

 private:
  struct Line {
    std::string address;  // A sockaddr. Empty if it cannot be reached.
    int socket = -1;
    bool is_gone = false;
  };

  int listener_ = -1;
  std::vector<Line> lines_;
};

}  // namespace shardproof::detail
