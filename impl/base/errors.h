// How the readers of stored formats throw.
#pragma once

#include <string>

#include "shardproof/error.h"

namespace shardproof::detail {

[[noreturn]] inline void throw_corrupt(const std::string& reason) {
  throw Error(ErrorKind::corrupt, reason);
}

// Leaves the parsers' inner loops small enough to inline.
[[noreturn, gnu::cold, gnu::noinline]] inline void throw_corrupt(const char* reason) {
  throw Error(ErrorKind::corrupt, reason);
}

// Runs the action, and puts `subject` before the message of any Error that it throws.
template <class Action>
auto naming(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.kind(), subject + ": " + error.what());
  }
}

}  // namespace shardproof::detail
