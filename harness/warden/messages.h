// What the supervisor asks of a warden, and the answer. Both ends are the same binary.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "checker/report.h"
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
};

// Build what the rank holds after `steps_taken` steps: none, or all up to a restart.
struct BeginCase {
  std::string scenario_name;
  std::string source;
  size_t index = 0;
  uint64_t seed = 0;
  int steps_taken = 0;
  std::string scratch_folder;
  double patience = 0;  // Seconds for any request to the rank other than a call.
};

struct TakeStep {};
struct EndCase {};

using Request = std::variant<StartRank, BeginCase, TakeStep, EndCase>;

// What a rank says of itself.
struct Capabilities {
  std::map<std::string, std::string> versions;  // torch, python, backend
  std::vector<std::string> functions;
  std::vector<std::string> devices;
  std::string own_gpu;
  bool fresh_groups = false;  // Nothing that a failure may have spoilt outlasts the case.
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
  bool raised = false;        // and that raised, as expected or not.
  Capabilities capabilities;  // Answers StartRank.
};

void send(Channel& channel, const Request& request);
Request receive_request(Channel& channel);

void send(Channel& channel, const Outcome& outcome);
Outcome receive_outcome(Channel& channel);

}  // namespace harness
