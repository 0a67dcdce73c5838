// Moving states between ranks. docs/contract.md states each promise in full.
//
// Rank numbers are global. Every function waits for the pending tensors that it uses, returns
// finished data, and throws Error. Keys, shapes and dtypes are checked before a destination
// changes, and a refusal reaches every rank that takes part as the same error.
//
// On a GPU, tensors are read and written in the order of the calling thread's current stream, so
// results are ready on that stream. No function waits for any other stream.
#pragma once

#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "shardproof/error.h"
#include "shardproof/group.h"
#include "shardproof/state.h"

namespace shardproof {

// Where received tensors are allocated. By default, on the sender's kind of device: a tensor from
// any GPU arrives on the group's, or under Gloo on the thread's current one. So does one that is
// mapped to a GPU without an index.
struct MapLocation {
  // Pairs of a sender's device and the receiver's. A sender's device without an index matches every
  // device of its type.
  std::vector<std::pair<at::Device, at::Device>> devices;
  // For tensors that `devices` does not match.
  std::optional<at::Device> otherwise;
};

struct GatherOptions {
  // The ranks that get the result; the others get an empty dict. If unset, all ranks get it.
  std::optional<std::vector<int>> to;
  // Puts every tensor of the result on the CPU.
  bool cpu_offload = false;
};

// Replaces each sharded tensor by the whole one, in new memory. Other leaves pass through and may
// share memory with `state`. Called by every rank of the group.
State gather(const State& state, const Group& group, const GatherOptions& options = {});

// Replaces each sharded tensor by a view of its local part: empty on a rank with no data, a list
// on a rank with several shards. Involves no other rank.
State local(const State& state, std::chrono::milliseconds timeout = std::chrono::minutes(10));

// Sends what this rank holds, shards as shards. `dst` calls recv or recv_into.
void send(const State& state, int dst, const Group& group);

struct RecvOptions {
  // A template that the state must fit, and whose layout the result takes. It stays untouched.
  const State* like = nullptr;
  MapLocation map_location;
};

// Receives into new memory.
State recv(int src, const Group& group, const RecvOptions& options = {});

struct FillOptions {
  // Where the template's meta tensors are materialised.
  at::Device device = at::kCPU;
};

// Receives into the template's own memory, and replaces its non-tensor leaves.
void recv_into(State& destination, int src, const Group& group, const FillOptions& options = {});

// Gives every rank the unsharded `state` of `src`, in new memory; `src` gets `state` itself. Other
// ranks' `state` is ignored. Each rank of the group calls this or broadcast_into.
State broadcast(const State& state, int src, const Group& group,
                const MapLocation& map_location = {});

// Fills each rank's template, `src`'s too, with its own boxes of the unsharded `state` of `src`.
// `state` and `destination` may be the same object.
void broadcast_into(const State& state, State& destination, int src, const Group& group,
                    const FillOptions& options = {});

// Returns the recursive union of all ranks' states on rank `to`, in new CPU memory. The others get
// an empty dict. Called by every rank of the group.
State consolidate(const State& state, int to, const Group& group);

struct ReshardOptions {
  // The senders and the receivers. Neither list may be empty, and a rank may be in both.
  std::vector<int> src;
  std::vector<int> dst;
  // If set, the senders' replicas may differ, and this sender's copy counts. What it does not hold
  // is taken from the first sender that does.
  std::optional<int> replicas_from;
  // If false, only the keys that both sides have are filled, and the rest is left as it is.
  bool strict = true;
  // If true, tensors are converted to the template's dtype instead of being refused.
  bool cast = false;
  // Where the template's meta tensors are materialised.
  at::Device device = at::kCPU;
};

// Fills each receiver's template in place from the union of the senders' states, whatever the two
// layouts are. Every box goes straight from a sender that holds it to a receiver that wants it.
//
// Called by every rank of the group, with the same `src`, `dst`, `replicas_from` and `strict`.
// Only a sender's `state` and a receiver's `destination` are used. They may be the same object.
void reshard(const State& state, State& destination, const Group& group,
             const ReshardOptions& options);

}  // namespace shardproof
