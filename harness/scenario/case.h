// One case of a scenario: the file with one value chosen for each name of its matrix.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "scenario/declaration.h"
#include "scenario/job.h"
#include "scenario/known_failure.h"
#include "values/error_kind.h"

namespace harness {

template <class T>
struct Located {
  T value;
  Location where;
};

using Name = Located<std::string>;
using Rank = Located<int>;

// The sender's device and the receiver's. "*" stands for any sender's.
using DeviceMap = std::vector<std::pair<std::string, std::string>>;

// What a scenario or a restart says about the processes. What is left out stays as it was.
struct TopologyChange {
  std::optional<int> ranks;
  std::optional<std::vector<Rank>> members;
  std::optional<Located<Shape>> mesh;
};

namespace op {

struct Blank {
  Name from, into;
  std::optional<Layout> layout;
  std::optional<std::string> device;
  const DType* dtype = nullptr;
  std::optional<MemoryForm> memory;
};
struct Mutate {
  Name state;
};
struct Drop {
  Name state;
};
struct Gather {
  Name from, into;
  std::optional<std::vector<Rank>> to;
  bool cpu_offload = false;
};
struct Local {
  Name from, into;
};
struct Send {
  Name from, into;
  std::vector<Rank> src, dst;
  std::optional<Name> like;
  DeviceMap map_location;
};
struct Broadcast {
  Name from, into;
  Rank src;
  DeviceMap map_location;
};
struct Consolidate {
  Name from, into;
  Rank to;
};
struct Save {
  Name from, checkpoint;
  std::optional<Rank> replicas_from;
  bool async = false;
  bool waits_at_once = false;  // An async save that is meant to fail, and has no wait step.
};
struct Wait {};
struct Corrupt {
  enum class How { flip_bit, truncate, remove };

  Name checkpoint;
  How how;
  bool in_index;
  bool sweeps = false;  // The case is run once for each place in each file.
};
struct Move {
  Name checkpoint, into;
};
struct Load {
  Name checkpoint, into;
  bool strict = true;
  bool cast = false;
};
struct Restart {
  TopologyChange topology;
  std::optional<Name> subject;
};
struct Train {
  Name job;
  int64_t steps = 1;
};
struct Backward {
  Name job;
};
struct Freeze {
  Name job;
  std::string parameter;
};
struct AttachScheduler {
  Name job;
};
struct GetState {
  Name job, into;
};
struct SetState {
  Name job, from;
};

// What a control has in place of a step that it leaves out, so that the others keep their numbers.
struct Nothing {};

}  // namespace op

using Operation = std::variant<op::Blank, op::Mutate, op::Drop, op::Gather, op::Local, op::Send,
                               op::Broadcast, op::Consolidate, op::Save, op::Wait, op::Corrupt,
                               op::Move, op::Load, op::Restart, op::Train, op::Backward, op::Freeze,
                               op::AttachScheduler, op::GetState, op::SetState, op::Nothing>;

struct Expect {
  template <class T>
  using ByPath = std::vector<std::pair<Name, T>>;

  ByPath<Node> values;
  ByPath<std::vector<Shape>> local_shapes;
  std::optional<Name> device;
  std::optional<Name> disjoint_from;
  std::optional<Name> equal_to;
  std::optional<std::vector<int64_t>> max_extra_memory;  // One for all, or for each member.
  std::optional<std::vector<int64_t>> max_extra_device_memory;
  std::optional<Located<ErrorKind>> error;
  std::optional<std::string> message;
  bool may_refuse = false;
  Location where;
};

struct Fault {
  enum class Action { delay, kill, stop, enospc, eio, short_write, power_cut };
  // All but `start` are calls of the file system. `any` stands for all of those.
  enum class Point { start, write, fsync, rename, create, remove, any };

  static constexpr std::array<const char*, 7> kActions = {
      "delay", "kill", "stop", "enospc", "eio", "short_write", "power_cut"};
  static constexpr std::array<const char*, 7> kPoints = {"start",  "write",  "fsync", "rename",
                                                         "create", "remove", "any"};

  Rank rank;
  Action action = Action::delay;
  Point at = Point::start;
  std::optional<int64_t> nth = 1;  // Unset for a sweep, which runs the case once for each.
  double delay_seconds = 0;
  Location where;

  bool ends_rank() const {
    return action == Action::kill || action == Action::stop || cuts_power();
  }
  bool cuts_power() const { return action == Action::power_cut; }
  bool fails_call() const { return action == Action::enospc || action == Action::eio; }
};

struct Step {
  std::string op_name;
  Location where;
  Operation operation;
  Expect expect;
  std::optional<Fault> fault;
  std::map<std::string, Node> options;  // By subject.
  std::string measure;
  bool busy_stream = false;

  // Whether a fault leaves each rank free to return or to raise.
  bool is_disrupted() const { return fault && fault->action != Fault::Action::delay; }
  double delay_seconds() const { return fault ? fault->delay_seconds : 0; }
};

struct Case {
  std::string name;
  std::string description;
  std::string source;
  TopologyChange topology;
  double timeout = 30;
  std::vector<DeclaredState> states;
  std::vector<DeclaredJob> jobs;
  std::vector<Step> steps;
  std::vector<KnownFailure> known_failures;  // Those whose `matrix` fits this case.

  bool cuts_power() const {
    return std::ranges::any_of(
        steps, [](const Step& step) { return step.fault && step.fault->cuts_power(); });
  }
};

}  // namespace harness
