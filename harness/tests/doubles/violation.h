#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace doubles {

// Ends the rank, since an exception could be caught and passed off as a refusal.
[[noreturn]] inline void violation(const std::string& rule) {
  std::fprintf(stderr, "test double: %s\n", rule.c_str());
  std::abort();
}

}  // namespace doubles
