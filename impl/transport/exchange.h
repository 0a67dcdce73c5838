// Moves boxes of tensors between ranks, through a bounded amount of staging memory.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "device/fence.h"
#include "plan/batching.h"
#include "tensor/memory.h"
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

  // The size of Transport::staging.
  static int64_t most_staging_bytes();

 private:
  static constexpr size_t kBatchesInFlight = 2;
  // On the host, batches that need no staging cost nothing to post early.
  static constexpr size_t kUnstagedInFlight = 8;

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

  void allocate_slots(size_t count, int64_t out_bytes, int64_t in_bytes);
  void note_devices(const std::vector<View>& views);
  bool needs_staging(const Message& message, bool add) const;
  int64_t staged_bytes(const std::vector<Batch>& batches, bool add) const;
  std::vector<std::byte*> addresses(const Batch& batch, const Buffer& staging, bool add) const;
  View packed(const Parcel& parcel, std::byte* message) const;
  std::vector<std::span<std::byte>> received_runs() const;  // Host memory that is written directly.
  size_t lead_of(const Shift& shift, size_t step, bool add) const;
  void run_shift(int distance, const Shift& shift, bool add);
  void post(int distance, const Shift& shift, size_t step, bool add);
  void finish(const Shift& shift, size_t step, bool add);
  void write_staged(const View& to, const View& from, bool add);
  void write(const View& to, const View& from, bool add);

  // Runs local work, unless some has failed before.
  template <class Work>
  void attempt(const Work& work);

  Transport& transport_;
  std::vector<Phase> phases_;
  DeviceId gpu_;  // One that holds some of what is sent or received, or else the host.
  std::array<Slot, kBatchesInFlight> slots_;
  Fence staging_in_use_;  // Marks the device's copies to and from the slots.
  std::optional<std::string> failure_;
};

}  // namespace shardproof::detail
