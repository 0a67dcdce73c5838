// What the supervisor asks of a warden, and the answer. Both ends are the same binary.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "checker/report.h"
#include "model/trained.h"
#include "protocol/channel.h"

namespace harness {

// Start the rank's program and connect it to the others. Always the first request.
struct StartRank {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::string subject;
  bool is_reference = false;
  int rank = 0;
  int ranks = 0;
  std::string meeting_folder;
  std::string backend;
  std::string device;
  int local_rank = 0;
  int local_ranks = 0;
  std::string log;
  bool intercepts_files = false;
};

// Build what the rank holds after `steps_taken` steps: none, or all up to a restart.
struct BeginCase {
  std::string scenario_name;
  std::string source;
  size_t index = 0;
  uint64_t seed = 0;
  int steps_taken = 0;
  std::string scratch_folder;
  double patience = 0;             // Seconds for any request to the rank other than a call.
  std::map<int, int> discoveries;  // As the model has them, of the steps taken.
  bool reads_back = false;         // These two are the scenario's extras.
  std::map<std::string, std::string> trees;
  std::vector<Glimpse> glimpses;  // Of the steps taken, in order.
};

struct TakeStep {
  std::map<int, int> discoveries;
  std::vector<int> versions;  // Those that a load of an interrupted checkpoint is judged against.
  int64_t nth = 0;            // Where a sweep has got to.

  // The wardens stop at a gate before the calls and after them, so that the ranks start together
  // and have the machine to themselves.
  bool timed = false;
  bool cold_cache = false;  // For a timed load.

  // The subject is not called. The warden builds the step's right result instead, so that `bench`
  // can time the steps after one that the subject gets wrong.
  bool omitted = false;
};

struct PassGate {
  std::vector<Glimpse> glimpses;    // Those that the wardens brought to it, by rank.
  std::vector<std::string> shared;  // Likewise, with one for every rank.
};
struct EndCase {};

using Request = std::variant<StartRank, BeginCase, TakeStep, PassGate, EndCase>;

struct Gpu {
  std::string name;       // Empty if the rank has none.
  bool shared = false;    // With another rank.
  bool stand_in = false;  // A test double.
};

// What a rank says of itself.
struct Capabilities {
  std::map<std::string, std::string> versions;  // torch, python, backend
  std::vector<std::string> functions;
  std::vector<std::string> devices;
  std::string own_gpu;
  Gpu gpu;
  bool shows_stacks = false;
  bool fresh_groups = false;  // Nothing that a failure may have spoilt outlasts the case.
};

// What one rank's calls in one step took.
struct Cost {
  double seconds = 0;
  bool has_host_peak = false;  // Not every system can measure it.
  int64_t extra_host_bytes = 0;
  int64_t extra_device_bytes = 0;
  int64_t extra_reserved_device_bytes = 0;
};

struct Outcome {
  // Where ranks fare differently, the last of these decides.
  enum class Status {
    ok,
    refused,  // As expect.may_refuse allows.
    wrong,
    error,
    hang,
    skip,
    crash,
    fault,  // Of the harness, its rank library or the environment; not of the subject.
  };

  Status status = Status::ok;
  std::string message;
  std::vector<Finding> findings;
  bool called = false;        // The step made a call on this rank,
  std::string raised;         // and this is what that raised, as expected or not.
  std::string struck;         // Where the step's fault fired, if it did so on this rank.
  std::string unchecked;      // A check of the step that this machine cannot make, and why.
  std::string stacks;         // Of a rank that hangs.
  std::vector<int> versions;  // Those of TakeStep's that fit what this rank found.
  Cost cost;
  std::vector<Glimpse> glimpses;  // Of trained values that this step shows for the first time.
  bool at_gate = false;           // The real answer follows a PassGate.
  std::string shared;             // At a gate: what the starting rank tells the others.
  Capabilities capabilities;      // Answers StartRank.
};

void send(Channel& channel, const Request& request);
Request receive_request(Channel& channel);

void send(Channel& channel, const Outcome& outcome);
Outcome receive_outcome(Channel& channel);

}  // namespace harness
