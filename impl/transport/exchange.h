// Moves tensor data between ranks: an all-to-all over views with any strides, on any devices.
//
// Large contiguous views on the backend's device are sent and received in place. Small or strided
// views, and those on other devices, are staged: copied through a few buffers of bounded size.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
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

// One rank's part in passing views along a chain or down a tree of ranks. It sends each batch on as
// soon as it has arrived. Peers are positions in the group.
struct Relay {
  std::optional<int> from;  // Unset on the rank that has the data.
  std::vector<int> to;
  ViewList views;
};

// What one rank sends and receives, keyed by the peer's position in the group. The views that a
// rank sends to a peer, and those that the peer receives from it, must have the same sizes in
// the same order, and be sent as the same dtypes. A rank may list itself. The views that it
// receives into must share no memory with each other or with those that it sends.
struct Traffic {
  std::map<int, ViewList> sends;
  std::map<int, ViewList> receives;
  // These run afterwards, one by one, so all ranks must list theirs in one order. Only the first
  // phase may have any.
  std::vector<Relay> relays;
};

class Exchange {
 public:
  // The first phase overwrites the views that it receives into. Each later phase adds to its views,
  // in order, which is how partial tensors are summed.
  //
  // The constructor allocates all that `run` needs, and involves no other rank. The transport and
  // the views' memory must outlive the exchange.
  //
  // If one run of ranks sends to another, `stages` should be the size of the larger run, on all
  // ranks. Every sender is then busy from the start.
  Exchange(Transport& transport, std::vector<Traffic> phases,
           int stages = std::numeric_limits<int>::max());

  // Every rank that the traffic names must call this once. If a local copy fails, it still sends
  // and receives everything, so that no peer is left waiting, and then throws Error (io).
  void run();

  // The size that Transport::staging must have.
  static int64_t most_staging_bytes();

 private:
  static constexpr size_t kBatchesInFlight = 2;
  // On the host, batches that need no staging cost nothing to post early.
  static constexpr size_t kUnstagedInFlight = 8;

  // Batches that arrive from one peer while others leave for some peers. In step n, batch n arrives
  // and batch n - `lag` leaves.
  struct Pipeline {
    int from = 0;
    Batches in;
    std::vector<int> to;
    Batches out;
    // In a relay, what leaves is what has arrived, and no more than this many steps are in flight.
    size_t lag = 0;

    size_t steps() const {
      return std::max(in.list.size(), out.list.empty() ? 0 : out.list.size() + lag);
    }
    const Batch* arriving(size_t step) const {
      return step < in.list.size() ? &in.list[step] : nullptr;
    }
    const Batch* leaving(size_t step) const {
      return step >= lag && step - lag < out.list.size() ? &out.list[step - lag] : nullptr;
    }
  };
  // A phase runs as a series of shifts around the ring of ranks, and then its relays. At distance
  // s, a rank sends to the rank s places after it, and receives from the one s places before it.
  struct Phase {
    ViewList own_sources;  // What the rank sends to itself.
    ViewList own_targets;
    std::vector<Pipeline> pipelines;
  };
  // The staging buffers for one batch in flight.
  struct Slot {
    Buffer out;
    Buffer in;
  };

  Phase plan_phase(Traffic traffic, int stages);
  Batches batches_of(ViewList views, const MessageLimits& limits);
  void allocate_slots(size_t count, int64_t out_bytes, int64_t in_bytes);
  View packed(const ViewList& views, const MessagePart& part, std::byte* message) const;
  void pack(const ViewList& views, const Message& message, std::byte* data);
  void unpack(const ViewList& views, const Message& message, std::byte* data, bool add);
  // The host memory that is received into without staging.
  std::vector<std::span<std::byte>> received_runs() const;
  size_t max_in_flight(const Pipeline& pipeline, size_t step, bool add) const;
  void run_pipeline(const Pipeline& pipeline, bool add);
  void post(const Pipeline& pipeline, size_t step, bool add);
  void finish(const Pipeline& pipeline, size_t step, bool add);
  void write_staged(const View& to, const View& from, bool add);
  void write(const View& to, const View& from, bool add);

  // Runs local work, and keeps its failure in `failure_`. Does nothing once there is a failure.
  template <class Work>
  void attempt(const Work& work);

  Transport& transport_;
  std::vector<Phase> phases_;
  DeviceId gpu_;  // A GPU that holds some of the views, or the host if none does.
  std::array<Slot, kBatchesInFlight> slots_;
  Fence staging_in_use_;  // Covers the device's queued copies to and from the slots.
  std::optional<std::string> failure_;
};

}  // namespace shardproof::detail
