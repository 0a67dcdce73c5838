// The ways in which a run ends early.
#pragma once

#include <stdexcept>

namespace harness {

// Bad usage or a bad scenario: status 2. The message is ready to print.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A signal asked the run to stop. Any other exception is the harness's failure: status 3.
struct Interrupted : std::runtime_error {
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal(signal) {}

  int signal;
};

}  // namespace harness
