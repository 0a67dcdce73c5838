// The supervisor's requests to a warden, and the warden's replies. Each request gets one reply.
// Both ends are the same binary, so the format has no version.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "protocol/channel.h"
#include "scenario/controls.h"
#include "verdict/outcome.h"

namespace harness {

// Asks the warden to start its rank and connect it to the others. This is always the first request.
struct StartRank {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;
  std::string subject;
  bool is_reference = false;
  int rank = 0;
  int ranks = 0;

  // An empty folder that the ranks share.
  std::string meeting_folder;

  std::string backend;
  std::string device;
  int local_rank = 0;
  int local_ranks = 0;
  std::string log;

  // Intercept all calls that change files. The reply is a skip if the system does not allow that.
  bool intercepts_files = false;

  // Otherwise, intercept only renames and hard links, and only if the system allows it.
  bool intercepts_renames = false;
};

// Asks the warden to build what its rank holds after `steps_taken` steps. That number is 0 at the
// start of a case. After a restart it counts all steps up to the restart.
struct BeginCase {
  // The scenario's name and text, which the warden parses itself, and the case's index in it.
  std::string scenario_name;
  std::string source;
  size_t index = 0;
  uint64_t seed = 0;
  int steps_taken = 0;

  // The folder for the case's checkpoints.
  std::string checkpoint_folder;

  // The seconds that the rank gets for any request other than a call.
  double setup_timeout = 0;

  // For each load of an interrupted checkpoint among the steps taken, the version that it found. A
  // version is the number of the step that saved it.
  std::map<int, int> loaded_versions;

  // The fields of Scenario::Extras with the same names.
  bool reads_back = false;
  std::map<std::string, std::string> trees;

  // The trained values that the ranks reported in the steps taken, in order.
  std::vector<ReportedBytes> trained_bytes;

  // The control to run in place of the case itself, if any (scenario/controls.h).
  Control control;
};

// Asks the warden to run the case's next step. `loaded_versions` is as in BeginCase.
struct TakeStep {
  std::map<int, int> loaded_versions;

  // If the step loads an interrupted checkpoint, the versions that it may find.
  std::vector<int> versions;

  // In a sweep, the call or place at which this round injects its fault or damage.
  int64_t nth = 0;

  // If true, the wardens meet at a barrier before the calls and after them, so that the ranks start
  // together and have the machine to themselves.
  bool timed = false;

  // If true, a timed load starts with its files dropped from the page cache.
  bool cold_cache = false;

  // If true, the subject is not called. The warden builds the step's right result instead, so that
  // `bench` can time the steps after one that the subject gets wrong.
  bool omitted = false;
};

// Releases a warden that has replied with AtBarrier.
struct PassBarrier {
  // The `trained_bytes` of all wardens at the barrier, in order of rank.
  std::vector<ReportedBytes> trained_bytes;

  // The `shared` text of every rank, which is "" for a rank that sent none.
  std::vector<std::string> shared;
};

// Asks the warden to make its rank drop all states, so that it can run another case.
struct EndCase {};

using Request = std::variant<StartRank, BeginCase, TakeStep, PassBarrier, EndCase>;

// The reply to StartRank, if the rank has started.
struct RankReady {
  Capabilities capabilities;
};

// Says that the warden is waiting for the others. It replies again after a PassBarrier.
struct AtBarrier {
  // This rank's part of the trained values that the step made.
  std::vector<ReportedBytes> trained_bytes;

  // The text that a starting rank passes to the other ranks.
  std::string shared;
};

using Reply = std::variant<Outcome, RankReady, AtBarrier>;

// These throw what Channel throws.
void send(Channel& channel, const Request& request);
Request receive_request(Channel& channel);
void send(Channel& channel, const Reply& reply);
Reply receive_reply(Channel& channel);

}  // namespace harness
