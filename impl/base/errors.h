// Helpers for throwing Error from code that reads stored data.
#pragma once

#include <string>

#include "shardproof/error.h"

namespace shardproof::detail {

[[noreturn]] inline void throw_corrupt(const std::string& reason) {
  throw Error(ErrorKind::corrupt, reason);
}

// This overload builds no string at the call site, which keeps the parsers' inner loops small
// enough to inline.
[[noreturn, gnu::cold, gnu::noinline]] inline void throw_corrupt(const char* reason) {
  throw Error(ErrorKind::corrupt, reason);
}

// Returns what `action` returns. If it throws Error, throws that error again with "subject: "
// before its message.
template <class Action>
auto with_context(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(error.kind(), subject + ": " + error.what());
  }
}

}  // namespace shardproof::detail
