// The warden's end of the rank protocol (docs/protocol.md): one method for each verb.
#pragma once

#include <functional>

#include "model/job.h"
#include "protocol/calls.h"
#include "warden/messages.h"

namespace harness {

// Thrown when the rank says that the code under test has left it unable to go on, as a CUDA error
// can.
struct Crashed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The fields of a `call` request that do not depend on the function. See docs/protocol.md.
struct CallOptions {
  Node options;
  double timeout = 0;
  bool gated = false;  // If true, the rank gets ready and then waits for `release_gated_call`.
  bool measure_device = false;
  bool busy_stream = false;
};

// The rank's answer to a `call` request. An optional field is unset if the rank has left it out.
struct CallAnswer {
  std::optional<Raised> raised;
  std::optional<double> seconds;
  std::optional<int64_t> extra_device_bytes;
  int64_t extra_reserved_device_bytes = 0;
  std::optional<bool> waited_for_busy_stream;
  std::vector<std::string> changed_generators;
};

// Sends requests to one rank and waits for its answers. Any method may throw Skipped, Crashed, what
// Channel throws, or std::runtime_error if the rank library itself has failed. Not thread-safe.
class RankClient {
 public:
  // `channel` must outlive the client.
  explicit RankClient(Channel& channel) : channel_(channel) {}

  // Passes a starting rank's text to the other ranks, and returns the texts of all ranks.
  using Share = std::function<std::vector<std::string>(const std::string&)>;

  Capabilities hello(const StartRank& start, const std::string& interface, const Share& share);
  void group(const Topology& topology, const std::vector<MeshOfRanks>& submeshes, double timeout);
  void build(const std::string& name, const State& state);
  void make_job(const Job& job, const Topology& topology);
  void overwrite(const std::string& name, const State& state);
  void alias(const std::string& name, const std::string& existing);

  // Sends `unsettle` for the state's pending tensors, if it has any.
  void make_pending(const std::string& name, const State& state);

  void drop(const std::string& name);
  void drop_all();

  // Calls and reports are started and finished separately, so that the request for a report can
  // already be waiting when the call returns. Finish them in the order in which they were started.
  void start_call(const Call& call, const CallOptions& terms);
  void release_gated_call();
  CallAnswer finish_call();
  void start_report(const std::vector<std::string>& names, const std::string& result);

  // The report points into this client, and is valid until the next report.
  Report finish_report();

 private:
  Json reply();

  Channel& channel_;

  // The payload of the latest report.
  std::string payload_;

  std::string scratch_;
};

}  // namespace harness
