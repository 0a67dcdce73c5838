#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

namespace doubles {

// Reports that the code under test has broken a rule of CUDA or NCCL, and aborts the rank. It does
// not throw, because an exception could be caught and passed off as a refusal.
[[noreturn]] inline void violation(const std::string& rule) {
  std::fprintf(stderr, "test double: %s\n", rule.c_str());
  std::abort();
}

}  // namespace doubles
