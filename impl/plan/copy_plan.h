// Which boxes of a source go where in a rank's template. Plain data, for the network and for files.
#pragma once

#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"
#include "plan/match.h"

namespace shardproof::detail {

struct Copy {
  Region from;  // In the source.
  Region to;    // In the target; of the same size.
};

// Two regions of the source that must be equal, because both would fill one tied tensor.
struct Comparison {
  Region first;
  Region second;
  int target;
};

struct FillPlan {
  std::vector<Copy> copies;
  std::vector<Region> zeros;  // The later terms of partial targets.
  std::vector<Comparison> comparisons;
  std::vector<int> filled;  // The targets that have a source, each once.
};

// Adds `shape_mismatch` where the source's shards or terms do not suit the target. Nothing is
// copied from or to the meta device.
FillPlan plan_fill(const Manifest& source, const Manifest& target,
                   const std::vector<Pairing>& pairings, Findings& findings);

// For a target that has the source's own tensors and shards.
FillPlan plan_replica(const Manifest& target);

// The message for a comparison that failed on that rank's behalf.
std::string tie_conflict(const Manifest& source, const Comparison& comparison, int rank);

}  // namespace shardproof::detail
