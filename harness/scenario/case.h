// One case of a scenario: the file with one value chosen for each name of its matrix.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "scenario/declaration.h"
#include "scenario/known_failure.h"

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

}  // namespace op

using Operation = std::variant<op::Blank, op::Mutate, op::Drop, op::Gather, op::Local, op::Send,
                               op::Broadcast, op::Consolidate, op::Save, op::Load, op::Restart>;

struct Expect {
  template <class T>
  using ByPath = std::vector<std::pair<Name, T>>;

  ByPath<Node> values;
  ByPath<std::vector<Shape>> local_shapes;
  std::optional<Name> device;
  std::optional<Name> disjoint_from;
  std::optional<std::vector<int64_t>> max_extra_memory;  // One for all, or for each member.
  std::optional<Name> error;
  std::optional<std::string> message;
  bool may_refuse = false;
  Location where;
};

struct Delay {
  Rank rank;
  int64_t milliseconds = 0;
};

struct Step {
  std::string op_name;
  Location where;
  Operation operation;
  Expect expect;
  std::optional<Delay> delay;
  std::map<std::string, Node> options;  // By subject.
  std::string measure;
};

struct Case {
  std::string name;
  std::string description;
  std::string source;
  TopologyChange topology;
  double timeout = 30;
  std::vector<DeclaredState> states;
  std::vector<Step> steps;
  std::vector<KnownFailure> known_failures;  // Those whose `matrix` fits this case.
};

}  // namespace harness
