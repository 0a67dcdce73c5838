// Moves boxes of tensors between ranks, through a bounded amount of staging memory.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "layout/messages.h"
#include "state/memory.h"
#include "transport/transport.h"

namespace shardproof::detail {

// One rank's part, by the peers' positions in the group. What a rank sends to a peer and what that
// peer receives from it have the same sizes and dtypes, in the same order. A rank may list itself.
// The views that it receives share no memory with each other or with those that it sends.
struct Traffic {
  std::map<int, std::vector<View>> sends;
  std::map<int, std::vector<View>> receives;
};

class Exchange {
 public:
  // The first phase overwrites what it receives into. Each later one adds to it, in order.
  // Allocates all that `run` needs, and involves no other rank.
  Exchange(Transport& transport, std::vector<Traffic> phases);

  // Called once, by every rank that the traffic names. If a local copy fails, it still sends and
  // receives everything, so that no peer is left waiting, and then throws Error (io).
  void run();

 private:
  // At shift s, a rank sends to the one s places after it and receives from the one s before.
  struct Shift {
    std::vector<Batch> out;
    std::vector<Batch> in;
  };
  struct Phase {
    std::vector<View> own_sources;
    std::vector<View> own_targets;
    std::map<int, Shift> shifts;
  };
  struct Slot {
    Buffer out;
    Buffer in;
  };

  bool needs_staging(const Message& message, bool add) const;
  int64_t staged_bytes(const std::vector<Batch>& batches, bool add) const;
  std::vector<std::byte*> addresses(const Batch& batch, const Buffer& staging, bool add) const;
  View packed(const Parcel& parcel, std::byte* message) const;
  void run_shift(int distance, const Shift& shift, bool add);
  void post(int distance, const Shift& shift, size_t step, bool add);
  void finish(const Shift& shift, size_t step, bool add);
  void write(const View& to, const View& from, bool add);

  Transport& transport_;
  std::vector<Phase> phases_;
  std::array<Slot, 2> slots_;  // One for each batch in flight.
  std::optional<std::string> failure_;
};

}  // namespace shardproof::detail
