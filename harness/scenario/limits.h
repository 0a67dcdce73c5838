// Upper limits on what a scenario may ask for. docs/scenarios.md lists them for users.
#pragma once

#include <cstdint>

namespace harness::limits {

inline constexpr int64_t kFileBytes = 8 << 20;
inline constexpr int kRanks = 64;
inline constexpr int64_t kCasesInFile = 10'000;
inline constexpr int64_t kCasesInRun = 100'000;
inline constexpr int64_t kSteps = 1'000;
inline constexpr int64_t kTrainingSteps = 1'000;  // In one `train` step.
inline constexpr int kJobs = 16;

// The number of different ways in which a case's interrupted saves may turn out.
inline constexpr int kTimelines = 256;

// The depth of TOML tables and arrays.
inline constexpr int kNesting = 64;

inline constexpr int kDimensions = 16;
inline constexpr int64_t kStridedFactor = 4'096;

// The tree nodes that one case declares, summed over all ranks.
inline constexpr int64_t kNodes = 2'000'000;

// The same count, summed over all cases of a file.
inline constexpr int64_t kNodesInFile = 50'000'000;

// This many bytes of a string count as one more node towards the two limits above.
inline constexpr int64_t kTextBytesInNode = 64;

// The tensor bytes that are held at one time, summed over all ranks.
inline constexpr int64_t kBytes = int64_t{256} << 30;

inline constexpr double kTimeoutSeconds = 86'400;

}  // namespace harness::limits
