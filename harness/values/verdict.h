// How a case ended. docs/running.md explains each verdict.
#pragma once

#include <array>
#include <string_view>

namespace harness {

enum class Verdict { pass, wrong, error, hang, crash, skip, known, fixed };

inline constexpr std::array<std::string_view, 8> kVerdictNames = {
    "pass", "wrong", "error", "hang", "crash", "skip", "known", "fixed"};

inline std::string_view name(Verdict verdict) {
  return kVerdictNames[static_cast<size_t>(verdict)];
}

}  // namespace harness
