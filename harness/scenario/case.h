// A parsed test case: a scenario file with one value chosen for each variable of its matrix.
// docs/scenarios.md describes the keys that these structs mirror.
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
#include "scenario/operations.h"
#include "scenario/program.h"
#include "values/error_kind.h"

namespace harness {

// A step's `expect` table: what must hold after the step, beyond the operation's contract.
struct Expect {
  // Pairs of a path in the step's result and what is expected at that path.
  template <class T>
  using ByPath = std::vector<std::pair<Name, T>>;

  ByPath<Node> values;
  ByPath<std::vector<Shape>> local_shapes;  // The local shape on each member.
  std::optional<Name> device;               // The device of every received tensor.
  std::optional<Name> disjoint_from;  // A state with which no received tensor may share memory.
  std::optional<Name> equal_to;       // A state that the result must equal, bit for bit.

  // The most bytes by which a rank's host or GPU memory may rise during the step. Each list has one
  // limit for all members, or one for each member.
  std::optional<std::vector<int64_t>> max_extra_memory;
  std::optional<std::vector<int64_t>> max_extra_device_memory;

  // The error that every participating rank must raise.
  std::optional<Located<ErrorKind>> error;
  std::optional<std::string> message;  // A regular expression that each error must match.
  bool may_refuse = false;             // If set, a refusal on every rank also passes.
  Location where;
};

// A failure or delay that the harness injects into one rank during a step.
struct Fault {
  enum class Action { delay, kill, stop, enospc, eio, short_write, power_cut };

  // Where the fault is injected. `start` is the start of the step, and the others are file-system
  // calls. `any` matches every kind of file-system call.
  enum class Point { start, write, fsync, rename, create, remove, any };

  static constexpr std::array<const char*, 7> kActions = {
      "delay", "kill", "stop", "enospc", "eio", "short_write", "power_cut"};
  static constexpr std::array<const char*, 7> kPoints = {"start",  "write",  "fsync", "rename",
                                                         "create", "remove", "any"};

  Rank rank;
  Action action = Action::delay;
  Point at = Point::start;

  // Which of the matching calls gets the fault, counted from 1. If unset, the fault is a sweep: the
  // case runs once for each matching call.
  std::optional<int64_t> nth = 1;

  double delay_seconds = 0;
  Location where;

  bool ends_rank() const {
    return action == Action::kill || action == Action::stop || cuts_power();
  }
  bool cuts_power() const { return action == Action::power_cut; }
  bool fails_call() const { return action == Action::enospc || action == Action::eio; }
};

// One [[step]] table: an operation, with its expectations and its fault.
struct Step {
  Location where;
  Operation operation;
  Expect expect;
  std::optional<Fault> fault;
  std::map<std::string, Node> options;  // Passed to the subject that the key names.
  std::string measure;                  // The name under which `bench` times the step, or empty.
  bool busy_stream = false;             // Keep another CUDA stream busy during the call.

  std::string op_name() const { return info_of(operation).name; }

  // Whether the step has a fault other than a delay. Such a fault leaves each rank free either to
  // return or to raise.
  bool is_disrupted() const { return fault && fault->action != Fault::Action::delay; }
  double delay_seconds() const { return fault ? fault->delay_seconds : 0; }
};

struct Case {
  std::string name;
  std::string description;
  std::string source;  // The URL of the report behind the scenario, or empty.
  TopologyChange topology;
  double timeout = 30;  // The seconds that one step may take.
  std::vector<DeclaredState> states;
  std::map<std::string, Submesh> submeshes;  // By name, for the states that have one.
  std::vector<DeclaredJob> jobs;
  std::vector<Step> steps;
  std::optional<Program> program;            // If set, there are no states, jobs or steps.
  std::vector<KnownFailure> known_failures;  // Only those whose `matrix` key selects this case.

  bool cuts_power() const {
    return std::ranges::any_of(
        steps, [](const Step& step) { return step.fault && step.fault->cuts_power(); });
  }
};

}  // namespace harness
