// Measures floors. A step's floor is the time that the hardware needs just to move the step's
// bytes, as one message, one write or one read.
//
// A floor is timed and checked like any other step: a generated scenario with a single tensor runs
// on a subject that does nothing but move that tensor's bytes (ranks/cpp/floors.cpp).
#pragma once

#include "results/measurement.h"
#include "supervisor/case_runner.h"

namespace harness {

class Floors {
 public:
  // `program` may be any subject that links the C++ rank library, which contains the floor subject.
  // `runner` and `options` must outlive this object.
  Floors(CaseRunner& runner, const SubjectProgram& program, const RunnerOptions& options);

  // Returns one time in seconds for each payload, in order. An entry is unset if the payload has no
  // floor or if the floor's scenario is skipped. Throws std::runtime_error if that scenario fails.
  std::vector<std::optional<double>> measure(const std::vector<Payload>& payloads);

  // Returns the speed of plain GPU copies in bytes a second, under the keys "device_to_host",
  // "host_to_device" and "device_to_device".
  std::map<std::string, double> device_copies();

 private:
  // Runs the scenario with that TOML text, and returns the seconds of each measured step, keyed by
  // the step's `measure`. The map is empty if the scenario is skipped.
  std::map<std::string, double> run(const std::string& scenario);

  CaseRunner& runner_;
  SubjectProgram subject_;
  const RunnerOptions& options_;
};

}  // namespace harness
