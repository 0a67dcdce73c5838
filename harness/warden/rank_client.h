// The warden's end of the rank protocol (docs/protocol.md): one method for each verb.
#pragma once

#include <functional>

#include "model/job.h"
#include "protocol/call.h"
#include "warden/messages.h"

namespace harness {

// The rank says that the code under test has left it unable to go on, as a CUDA fault does.
struct Crashed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct CallTerms {
  Node options;
  double timeout = 0;
  bool gated = false;  // The call waits for `open_gate`.
  bool measure_device = false;
  bool busy_stream = false;
};

struct CallAnswer {
  std::optional<Raised> raised;
  std::optional<double> seconds;
  std::optional<int64_t> extra_device_bytes;
  int64_t extra_reserved_device_bytes = 0;
  std::optional<bool> waited_for_busy_stream;
  std::vector<std::string> changed_generators;
};

// Any method throws Skipped, Crashed, what Channel throws, or std::runtime_error for a fault of the
// rank's.
class RankClient {
 public:
  explicit RankClient(Channel& channel) : channel_(channel) {}

  // Passes a starting rank's text to the others, and returns every rank's.
  using Share = std::function<std::vector<std::string>(const std::string&)>;

  Capabilities hello(const StartRank& start, const std::string& interface, const Share& share);
  void group(const Topology& topology, double timeout);
  void build(const std::string& name, const State& state);
  void make_job(const Job& job, const Topology& topology);
  void overwrite(const std::string& name, const State& state);
  void alias(const std::string& name, const std::string& existing);
  void unsettle(const std::string& name, const State& state);
  void drop(const std::string& name);
  void drop_all();

  // These two come in halves, so that the request for a report can already be waiting when the
  // call returns.
  void start_call(const Call& call, const CallTerms& terms);
  void open_gate();
  CallAnswer finish_call();
  void start_report(const std::vector<std::string>& names, const std::string& result);
  Report finish_report();  // Valid until the next report.

 private:
  Json reply();

  Channel& channel_;
  std::string payload_;
  std::string scratch_;
};

}  // namespace harness
