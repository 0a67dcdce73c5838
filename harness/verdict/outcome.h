// What a warden has observed of its rank in one request. Verdicts are functions of these alone.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "checker/report.h"
#include "model/trained.h"

namespace harness {

// The rank, or the machine, cannot do what the case needs.
struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An exception from the code under test.
struct Raised {
  std::string type;
  std::string message;
  std::string kind;      // One of the contract's, or empty.
  std::string category;  // "refusal", "programming" or "connection".
};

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
    skip,
    wrong,
    error,
    hang,
    crash,
    fault,  // Of the harness, its rank library or the environment; not of the subject.
  };

  Status status = Status::ok;
  std::string message;
  std::vector<Finding> findings;
  bool called = false;          // The step made a call on this rank,
  std::string raised;           // and this is what that raised, as expected or not.
  bool missed_refusal = false;  // It returned where it had to raise.
  bool lost_peer = false;       // It failed because a peer was gone or silent.
  std::string struck;           // Where the step's fault or damage hit, if this warden dealt it.
  std::string unchecked;        // A check of the step that could not be made, and why.
  std::string stacks;           // Of a rank that hangs.
  std::vector<int> versions;    // Those of TakeStep's that fit what this rank found.
  Cost cost;
  std::vector<Glimpse> glimpses;  // Of trained values that this step shows for the first time.
  bool at_gate = false;           // The real answer follows a PassGate.
  std::string shared;             // At a gate: what the starting rank tells the others.
  Capabilities capabilities;      // Answers StartRank.
};

// By rank. Unset for a rank that had not answered when another's crash settled the case.
using Outcomes = std::vector<std::optional<Outcome>>;

}  // namespace harness
