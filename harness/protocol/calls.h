// The calls that a warden asks its rank to make. docs/protocol.md describes their JSON form.
//
// For many operations the scenario's own struct serves as the call (see WithDirectCalls in
// scenario/operations.h). The structs here are for the other operations, in which ranks have
// different roles or a name may mean either a state or a training job.
//
// In every call, `from` names the state to read and `into` names the result, which is filled in
// place if the rank already has a state of that name. `describe` lists the members with their JSON
// keys, and drives both encoding and decoding.
#pragma once

#include "protocol/channel.h"
#include "scenario/operations.h"

namespace harness {
namespace call {

// Sends a state or a training job. Exactly one of `from` and `job` is set.
struct Send {
  static constexpr OperationInfo kInfo{"send", Performer::subject};

  std::optional<std::string> from;
  std::optional<std::string> job;
  int peer = 0;

  void describe(auto& keys) {
    keys.optional("from", from);
    keys.optional("job", job);
    keys.required("peer", peer);
  }
};

// Receives into a state or a training job. Exactly one of `into` and `job` is set.
struct Recv {
  static constexpr OperationInfo kInfo{"recv", Performer::subject};

  std::optional<std::string> into;
  std::optional<std::string> job;
  int peer = 0;
  std::optional<std::string> like;
  DeviceMap map_location;

  void describe(auto& keys) {
    keys.optional("into", into);
    keys.optional("job", job);
    keys.required("peer", peer);
    keys.optional("like", like);
    keys.required("map_location", map_location);
  }
};

// On the source rank, exactly one of `from` and `from_job` is set. Every rank has `into` or `job`
// as in Recv, except a source that sends a job to a new name, and so keeps no result.
struct Broadcast {
  static constexpr OperationInfo kInfo{"broadcast", Performer::subject};

  std::optional<std::string> from;
  std::optional<std::string> from_job;
  std::optional<std::string> into;
  std::optional<std::string> job;
  int peer = 0;  // The source rank.
  DeviceMap map_location;

  void describe(auto& keys) {
    keys.optional("from", from);
    keys.optional("from_job", from_job);
    keys.optional("into", into);
    keys.optional("job", job);
    keys.required("peer", peer);
    keys.required("map_location", map_location);
  }
};

struct Consolidate {
  static constexpr OperationInfo kInfo{"consolidate", Performer::subject};

  std::string from;
  std::string into;
  int peer = 0;  // The rank that gets the result.

  void describe(auto& keys) {
    keys.required("from", from);
    keys.required("into", into);
    keys.required("peer", peer);
  }
};

// Only the ranks in `src` have `from`, and only those in `dst` have `into`.
struct Reshard {
  static constexpr OperationInfo kInfo{"reshard", Performer::subject};

  std::optional<std::string> from;
  std::optional<std::string> into;
  std::vector<int> src, dst;  // In rising order.
  std::optional<int> replicas_from;
  bool strict = true;
  bool cast = false;

  void describe(auto& keys) {
    keys.optional("from", from);
    keys.optional("into", into);
    keys.required("src", src);
    keys.required("dst", dst);
    keys.optional("replicas_from", replicas_from);
    keys.required("strict", strict);
    keys.required("cast", cast);
  }
};

// Saves a state or a training job. Exactly one of `from` and `job` is set.
struct Save {
  static constexpr OperationInfo kInfo{"save", Performer::subject};

  std::optional<std::string> from;
  std::optional<std::string> job;
  std::string checkpoint;
  std::optional<int> replicas_from;
  std::optional<std::vector<std::string>> keep_per_rank;

  void describe(auto& keys) {
    keys.optional("from", from);
    keys.optional("job", job);
    keys.required("checkpoint", checkpoint);
    keys.optional("replicas_from", replicas_from);
    keys.optional("keep_per_rank", keep_per_rank);
  }
};

struct SaveAsync : Save {
  static constexpr OperationInfo kInfo{"save_async", Performer::subject};
};

// Waits for the SaveAsync of `checkpoint` to finish.
struct Wait {
  static constexpr OperationInfo kInfo{"wait", Performer::subject};

  std::string checkpoint;

  void describe(auto& keys) { keys.required("checkpoint", checkpoint); }
};

// Loads into a state or a training job. Exactly one of `into` and `job` is set.
struct Load {
  static constexpr OperationInfo kInfo{"load", Performer::subject};

  std::optional<std::string> into;
  std::optional<std::string> job;
  std::string checkpoint;
  bool strict = true;
  bool cast = false;

  void describe(auto& keys) {
    keys.optional("into", into);
    keys.optional("job", job);
    keys.required("checkpoint", checkpoint);
    keys.required("strict", strict);
    keys.required("cast", cast);
  }
};

}  // namespace call

using Call = WithDirectCalls<call::Send, call::Recv, call::Broadcast, call::Consolidate,
                             call::Reshard, call::Save, call::SaveAsync, call::Wait, call::Load>;

// Return the call's `from`, `into` and `checkpoint` respectively, or nothing if the call has no
// such member.
std::optional<std::string> source_of(const Call& call);
std::optional<std::string> destination_of(const Call& call);
std::optional<std::string> checkpoint_of(const Call& call);

// Returns `call` with `folder` put in front of its checkpoint, if it has one. The model knows a
// checkpoint by its name, but a rank needs its path.
Call with_checkpoint_in(const std::string& folder, Call call);

Json encode_call(Call call);

// Throws if the message names no known function, or lacks one of its fields.
Call decode_call(const Json& message);

}  // namespace harness
