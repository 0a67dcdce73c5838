// What the supervisor asks of a warden, and the answer. Both ends are the same binary.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "protocol/channel.h"
#include "scenario/controls.h"
#include "verdict/outcome.h"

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
  bool intercepts_files = false;    // All calls that change files,
  bool intercepts_renames = false;  // or just these, where the system allows it.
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
  Control control;                // What to run in place of the case itself, if anything.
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

void send(Channel& channel, const Request& request);
Request receive_request(Channel& channel);

void send(Channel& channel, const Outcome& outcome);
Outcome receive_outcome(Channel& channel);

}  // namespace harness
