// What a warden has observed of its rank while serving one request from the supervisor. Verdicts
// are computed from these observations alone.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checker/report.h"
#include "model/trained.h"
#include "values/errors.h"

namespace harness {

// An exception from the code under test.
struct Raised {
  std::string type;
  std::string message;
  std::string kind;      // The name of an ErrorKind, or empty.
  std::string category;  // "refusal", "programming" or "connection".
};

struct Gpu {
  std::string name;       // Empty if the rank has no GPU.
  bool shared = false;    // True if another rank uses the same GPU.
  bool stand_in = false;  // True if the GPU is a test double.
};

// What a rank says about itself in its answer to `hello` (docs/protocol.md).
struct Capabilities {
  // The versions of "torch", "backend" and, for a Python rank, "python".
  std::map<std::string, std::string> versions;

  std::vector<std::string> functions;
  std::vector<std::string> devices;

  // The "cuda:N" that plain "cuda" means on this rank. Empty without a GPU.
  std::string own_gpu;

  Gpu gpu;

  // True if the rank writes its threads' stacks when it is signalled.
  bool shows_stacks = false;

  // True if nothing outlasts a case, not even process groups, so a failure cannot affect the next.
  bool fresh_groups = false;
};

// The time that one rank's calls took in one step, and how far its peak memory rose.
struct Cost {
  double seconds = 0;

  // False if `extra_host_bytes` was not measured. Not every system can measure it.
  bool has_host_peak = false;

  int64_t extra_host_bytes = 0;
  int64_t extra_device_bytes = 0;
  int64_t extra_reserved_device_bytes = 0;
};

// The result of one request on one rank.
struct Outcome {
  // In order of severity. When ranks have different statuses, the most severe decides.
  enum class Status {
    ok,
    refused,  // The subject refused, and `expect.may_refuse` allows that.
    skip,
    wrong,
    error,
    hang,
    crash,
    harness_error,  // The harness, its rank library or the environment failed, not the subject.
  };

  Status status = Status::ok;
  std::string message;
  std::vector<Finding> findings;

  // True if the step made a call on this rank.
  bool called = false;

  // A description of what the call raised, whether or not that was expected. Empty if it returned.
  std::string raised;

  // True if the call returned although it had to raise.
  bool missed_refusal = false;

  // True if the rank failed because a peer was gone or silent.
  bool lost_peer = false;

  // A description of the fault or damage that this warden injected in the step, if any.
  std::string injected;

  // Says which check of the step could not be made, and why. Empty if all were made.
  std::string unchecked_reason;

  // The stack traces of a rank that hangs.
  std::string stacks;

  // The checkpoint versions, among TakeStep::versions, that match what this rank loaded.
  std::vector<int> versions;

  Cost cost;

  // This rank's part of the trained values that are reported for the first time in this step.
  std::vector<ReportedBytes> trained_bytes;
};

// One outcome for each rank. It is unset for a rank that had not answered when another rank's crash
// decided the case.
using Outcomes = std::vector<std::optional<Outcome>>;

}  // namespace harness
