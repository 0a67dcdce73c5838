// The operations that a step can name, each as a struct.
//
// This file is the one table of the step language. Each struct's `describe` lists its keys, and
// the parser, the JSON Schema and the messages to the ranks are all derived from that list.
// docs/architecture.md says how to add an operation.
#pragma once

#include <array>
#include <optional>
#include <variant>

#include "scenario/declaration.h"
#include "scenario/key_types.h"
#include "scenario/limits.h"

namespace harness {

// Whose code carries out an operation.
enum class Performer {
  subject,  // The code under test.
  job,      // The built-in training job, which is the same for every subject.
  harness,  // The warden or the supervisor.
};

struct OperationInfo {
  const char* name;  // The value of a step's `op` key.
  Performer performer;
  const char* description = "";
};

// What a scenario or a restart step says about the processes. Topology::changed (model/topology.h)
// says what becomes of a setting that is left out.
struct TopologyChange {
  std::optional<Bounded<1, limits::kRanks>> ranks;
  std::optional<std::vector<Rank>> members;
  std::optional<Located<Shape>> mesh;
  std::optional<Bounded<1, limits::kRanks>> hosts;

  void describe(auto& keys) {
    keys.optional("ranks", ranks, "The number of processes.");
    keys.optional("members", members, "The global ranks that take part.");
    keys.optional("mesh", mesh, "The shape of the device mesh over the members.");
    keys.optional("hosts", hosts, "Spread the ranks over this many hosts, as torchrun would.");
  }
};

// Some of the members, arranged as a device mesh of their own. A state can live on one.
struct Submesh {
  std::optional<std::vector<Rank>> members;
  std::optional<Located<Shape>> mesh;

  bool is_given() const { return members || mesh; }

  void describe(auto& keys) {
    keys.optional("members", members, "The global ranks that hold the state; by default all.");
    keys.optional("mesh", mesh, "The shape of the device mesh over those ranks.");
  }
};

namespace op {

struct Blank {
  static constexpr OperationInfo kInfo{
      "blank", Performer::harness,
      "Makes a template: a state of the same structure with other values."};

  Name from, into;
  std::optional<Layout> layout;
  std::optional<DeviceName> device;
  const DType* dtype = nullptr;
  std::optional<MemoryForm> memory;
  Submesh submesh;

  void describe(auto& keys) {
    keys.required("from", from, "The state to read.");
    keys.required("into", into, "The name of the template.");
    keys.optional("layout", layout, "A new layout for the sharded tensors.");
    keys.optional("device", device, "A new device for all tensors.");
    keys.optional("dtype", dtype, "A new dtype for all tensors.");
    keys.optional("memory", memory, "New strides for all tensors.");
    submesh.describe(keys);
  }
};

struct Mutate {
  static constexpr OperationInfo kInfo{"mutate", Performer::harness,
                                       "Gives every leaf a new value, in place."};

  Name state;

  void describe(auto& keys) { keys.required("state", state, "The state to change."); }
};

struct Drop {
  static constexpr OperationInfo kInfo{"drop", Performer::harness,
                                       "Frees a state and poisons its memory."};

  Name state;

  void describe(auto& keys) { keys.required("state", state, "The state to free."); }
};

struct Gather {
  static constexpr OperationInfo kInfo{"gather", Performer::subject,
                                       "Turns sharded tensors into whole ones."};

  Name from, into;
  std::optional<std::vector<Rank>> to;
  bool cpu_offload = false;

  void describe(auto& keys) {
    keys.required("from", from, "The state to read.");
    keys.required("into", into, "A new name for the result.");
    keys.optional("to", to, "The ranks that get the result; by default all.");
    keys.optional("cpu_offload", cpu_offload, "Put the result on the CPU.");
  }
};

struct Local {
  static constexpr OperationInfo kInfo{"local", Performer::subject,
                                       "Turns sharded tensors into each rank's own parts."};

  Name from, into;

  void describe(auto& keys) {
    keys.required("from", from, "The state to read.");
    keys.required("into", into, "A new name for the result.");
  }
};

struct Send {
  static constexpr OperationInfo kInfo{"send", Performer::subject,
                                       "Sends a state from one rank to another."};

  Name from, into;

  // Rank src[i] sends to rank dst[i]. The parser makes the two lists equally long.
  std::vector<Rank> src, dst;
  std::optional<Name> like;
  DeviceMap map_location;

  void describe(auto& keys) {
    keys.required("from", from, "The state or job to read.");
    keys.required("into", into, "A state or job to fill in place, or a new name.");
    keys.required("src", src, "The sender, or one for each receiver.");
    keys.required("dst", dst, "The receivers.");
    keys.optional("like", like, "A template for a receive into new memory.");
    keys.optional("map_location", map_location, "Where received tensors go.");
  }
};

struct Broadcast {
  static constexpr OperationInfo kInfo{"broadcast", Performer::subject,
                                       "Sends one rank's state to all members."};

  Name from, into;
  Rank src;
  DeviceMap map_location;

  void describe(auto& keys) {
    keys.required("from", from, "The state or job to read.");
    keys.required("into", into, "A state or job to fill in place, or a new name.");
    keys.required("src", src, "The sender.");
    keys.optional("map_location", map_location, "Where received tensors go.");
  }
};

struct Consolidate {
  static constexpr OperationInfo kInfo{"consolidate", Performer::subject,
                                       "Merges all members' states on one rank."};

  Name from, into;
  Rank to;

  void describe(auto& keys) {
    keys.required("from", from, "The state to read.");
    keys.required("into", into, "A new name for the result.");
    keys.required("to", to, "The rank that gets the result.");
  }
};

struct Reshard {
  static constexpr OperationInfo kInfo{"reshard", Performer::subject,
                                       "Fills templates on some ranks from the shards on others."};

  Name from, into;
  std::optional<std::vector<Rank>> src, dst;
  std::optional<Rank> replicas_from;
  bool strict = true;
  bool cast = false;

  void describe(auto& keys) {
    keys.required("from", from, "The state to read.");
    keys.required("into", into, "The state to fill in place.");
    keys.optional("src", src, "The senders; by default all that hold the source.");
    keys.optional("dst", dst, "The receivers; by default all that hold the template.");
    keys.optional("replicas_from", replicas_from, "Take this rank's values where replicas differ.");
    keys.optional("strict", strict, "If false, fill the keys that both sides have.");
    keys.optional("cast", cast, "Convert to the template's dtypes.");
  }
};

struct Save {
  static constexpr OperationInfo kInfo{"save", Performer::subject, "Writes a checkpoint."};

  Name from;
  CheckpointName checkpoint;
  std::optional<Rank> replicas_from;
  bool async = false;
  // Set by the parser, not by a key, for an async save that is meant to fail and has no wait step.
  // The save's own step then waits for it.
  bool waits_at_once = false;
  PathPatterns keep_per_rank;

  void describe(auto& keys) {
    keys.required("from", from, "The state or job to save.");
    keys.required("checkpoint", checkpoint, "A name in the case's scratch folder.");
    keys.optional("replicas_from", replicas_from, "Take this rank's values where replicas differ.");
    keys.optional("keep_per_rank", keep_per_rank,
                  "Globs for the leaves that differ by rank. Each comes back to its own rank.");
    keys.optional("async", async, "Return at once; a wait step finishes the save.");
  }
};

struct Wait {
  static constexpr OperationInfo kInfo{"wait", Performer::subject,
                                       "Finishes the oldest async save."};

  void describe(auto& /*keys*/) {}
};

struct Corrupt {
  static constexpr OperationInfo kInfo{"corrupt", Performer::harness, "Damages a checkpoint."};

  enum class How { flip_bit, truncate, remove };
  enum class File { data, index, each };
  friend constexpr auto enum_names(How /*type*/) {
    return std::array{"flip_bit", "truncate", "delete"};
  }
  friend constexpr auto enum_names(File /*type*/) { return std::array{"data", "index", "each"}; }

  CheckpointName checkpoint;
  How how = How::flip_bit;
  File file = File::data;

  void describe(auto& keys) {
    keys.required("checkpoint", checkpoint, "A name in the case's scratch folder.");
    keys.required("how", how, "The damage.");
    keys.optional("file", file, "What is damaged; each tries places in every file.");
  }

  bool in_index() const { return file == File::index; }
  // Whether the case is run once for each place in each file.
  bool sweeps() const { return file == File::each; }
};

struct Move {
  static constexpr OperationInfo kInfo{"move", Performer::harness,
                                       "Moves a checkpoint to another folder."};

  CheckpointName checkpoint, into;

  void describe(auto& keys) {
    keys.required("checkpoint", checkpoint, "A name in the case's scratch folder.");
    keys.required("into", into, "The checkpoint's new name.");
  }
};

struct Load {
  static constexpr OperationInfo kInfo{"load", Performer::subject, "Reads a checkpoint."};

  CheckpointName checkpoint;
  Name into;
  bool strict = true;
  bool cast = false;

  void describe(auto& keys) {
    keys.required("checkpoint", checkpoint, "A name in the case's scratch folder.");
    keys.required("into", into, "A state or job to fill in place, or a new name.");
    keys.optional("strict", strict, "If false, load the keys that both sides have.");
    keys.optional("cast", cast, "Convert to the template's dtypes.");
  }
};

struct Restart {
  static constexpr OperationInfo kInfo{"restart", Performer::harness,
                                       "Ends the ranks and starts new ones."};

  TopologyChange topology;
  std::optional<Name> subject;

  void describe(auto& keys) {
    topology.describe(keys);
    keys.optional("subject", subject,
                  "reference, pytorch, tested, or a path relative to the scenario.");
  }
};

struct Train {
  static constexpr OperationInfo kInfo{"train", Performer::job, "Takes training steps."};

  Name job;
  Bounded<1, limits::kTrainingSteps> steps;

  void describe(auto& keys) {
    keys.required("job", job, "The training job.");
    keys.optional("steps", steps, "How many to take.");
  }
};

struct Backward {
  static constexpr OperationInfo kInfo{"backward", Performer::job,
                                       "Computes gradients without an optimizer step."};

  Name job;

  void describe(auto& keys) { keys.required("job", job, "The training job."); }
};

struct Freeze {
  static constexpr OperationInfo kInfo{"freeze", Performer::job, "Stops training one parameter."};

  Name job;
  ParameterName parameter;

  void describe(auto& keys) {
    keys.required("job", job, "The training job.");
    keys.required("parameter", parameter, "The parameter that gets no more gradients.");
  }
};

struct AttachScheduler {
  static constexpr OperationInfo kInfo{"attach_scheduler", Performer::job,
                                       "Gives a job its learning-rate scheduler."};

  Name job;

  void describe(auto& keys) { keys.required("job", job, "The training job."); }
};

struct GetState {
  static constexpr OperationInfo kInfo{"get_state", Performer::job, "Copies a job's state."};

  Name job, into;

  void describe(auto& keys) {
    keys.required("job", job, "The training job.");
    keys.required("into", into, "A new name for the result.");
  }
};

struct SetState {
  static constexpr OperationInfo kInfo{"set_state", Performer::job, "Restores a job from a state."};

  Name job, from;

  void describe(auto& keys) {
    keys.required("job", job, "The training job.");
    keys.required("from", from, "The state to read.");
  }
};

// A control (controls.h) puts this in place of a step that it leaves out, so that the other steps
// keep their numbers. A scenario cannot name it.
struct Nothing {
  static constexpr OperationInfo kInfo{"nothing", Performer::harness, "Does nothing."};

  void describe(auto& /*keys*/) {}
};

}  // namespace op

// A variant of `Others` and of the operations that need no translation for a rank: each rank makes
// one call, whose arguments are the step's own keys.
template <class... Others>
using WithDirectCalls = std::variant<op::Gather, op::Local, op::Train, op::Backward, op::Freeze,
                                     op::AttachScheduler, op::GetState, op::SetState, Others...>;

using Operation = WithDirectCalls<op::Send, op::Broadcast, op::Consolidate, op::Reshard, op::Save,
                                  op::Wait, op::Load, op::Blank, op::Mutate, op::Drop, op::Corrupt,
                                  op::Move, op::Restart, op::Nothing>;

// Returns the name and performer of an Operation, or of a Call (protocol/calls.h).
template <class... Types>
const OperationInfo& info_of(const std::variant<Types...>& operation) {
  static constexpr std::array kAll{Types::kInfo...};
  return kAll[operation.index()];
}

// Returns a default value of each of the variant's types, so that a caller can loop over them.
template <class Variant>
std::vector<Variant> one_of_each() {
  return []<class... Types>(const std::variant<Types...>* /*type*/) {
    return std::vector<Variant>{Variant(Types())...};
  }(static_cast<const Variant*>(nullptr));
}

}  // namespace harness
