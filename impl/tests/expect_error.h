// Assertions on the library's errors.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "shardproof/error.h"

namespace shardproof {

// "kind: message" of what the action throws, or "no error".
inline std::string outcome_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(name(error.kind())) + ": " + error.what();
  }
  return "no error";
}

// Whether the action throws an Error of that kind whose message contains `text`.
inline testing::AssertionResult fails(ErrorKind kind, const std::string& text,
                                      const std::function<void()>& action) {
  const std::string outcome = outcome_of(action);
  if (outcome.starts_with(name(kind)) && outcome.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "expected " << name(kind) << " with \"" << text << "\", got " << outcome;
}

}  // namespace shardproof
