// Works out which boxes of a source state are copied where in a rank's target state. The plan is
// plain data, so the same one serves transfers over the network and loads from files.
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

// Two regions of the source that must hold equal values, because the target ties their tensors
// together and can keep only one of them.
struct Comparison {
  Region first;
  Region second;
  int target;  // The id of the tied tensor in the target.
};

struct CopyPlan {
  std::vector<Copy> copies;
  // Target regions to set to zero. When a whole value fills a partial sum, the first term gets the
  // value and the others get zeros.
  std::vector<Region> zeros;
  std::vector<Comparison> comparisons;
  std::vector<int> filled;  // The ids of the target tensors that have a source, each once.
};

// Plans the copies for the pairings that `match` returned. Adds `shape_mismatch` if the source's
// shards do not cover the target's, or if the two are partial sums with different numbers of terms.
// Nothing is copied from or to the meta device.
CopyPlan plan_copies(const Manifest& source, const Manifest& target,
                     const std::vector<Pairing>& pairings, ErrorCollector& errors);

// Plans the copies for a target whose tensors and shards are the same as the source's.
CopyPlan plan_identical_copy(const Manifest& target);

// The error message for a comparison that found a difference. `rank` is the global rank whose
// template has the tie.
std::string tie_conflict_message(const Manifest& source, const Comparison& comparison, int rank);

}  // namespace shardproof::detail
