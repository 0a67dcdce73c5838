// What a scenario may ask for. docs/scenarios.md lists these.
#pragma once

#include <cstdint>

namespace harness::limits {

inline constexpr int64_t kFileBytes = 8 << 20;
inline constexpr int kRanks = 64;
inline constexpr int64_t kCasesInFile = 10'000;
inline constexpr int64_t kCasesInRun = 100'000;
inline constexpr int64_t kSteps = 1'000;
inline constexpr int64_t kTrainingSteps = 1'000;  // Of one train step.
inline constexpr int kJobs = 16;
inline constexpr int kCourses = 256;  // Ways in which a case's interrupted saves can turn out.
inline constexpr int kNesting = 64;   // Of TOML tables and arrays.
inline constexpr int kDimensions = 16;
inline constexpr int64_t kStridedFactor = 4'096;
inline constexpr int64_t kNodes = 2'000'000;         // Declared by a case, over all ranks.
inline constexpr int64_t kNodesInFile = 50'000'000;  // The same, over all its cases.
inline constexpr int64_t kTextBytesInNode = 64;
inline constexpr int64_t kBytes = int64_t{256} << 30;  // Held at once, over all ranks.
inline constexpr double kTimeoutSeconds = 86'400;

}  // namespace harness::limits
