// The exceptions that end a run or a case early.
#pragma once

#include <stdexcept>

namespace harness {

// The command line or a scenario is invalid, so the program exits with status 2. The message is
// ready to print.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The rank or the machine cannot do what the case needs. The message is the reason for the skip.
struct Skipped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A signal asked the run to stop. An exception of a type that is not in this file means that the
// harness itself failed, and the program exits with status 3.
struct Interrupted : std::runtime_error {
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal(signal) {}

  int signal;
};

}  // namespace harness
