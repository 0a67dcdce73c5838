// The floors are measured as any subject is, and checked as well: by running scenarios of one
// tensor on a subject that only moves its bytes (ranks/cpp/floors.cpp).
#pragma once

#include "bench/measurement.h"
#include "supervisor/runner.h"

namespace harness {

class Floors {
 public:
  // `program` is any that links the C++ rank library.
  Floors(Runner& runner, const SubjectProgram& program, const RunnerOptions& options);

  // One sample for each payload. Nothing for one that has no floor, or where the ranks cannot run.
  std::vector<std::optional<double>> measure(const std::vector<Payload>& payloads);

  // Bytes a second for "device_to_host", "host_to_device" and "device_to_device".
  std::map<std::string, double> device_copies();

 private:
  // Seconds, by the steps' `measure`.
  std::map<std::string, double> run(const std::string& scenario);

  Runner& runner_;
  SubjectProgram subject_;
  const RunnerOptions& options_;
};

}  // namespace harness
