// The step that consolidate and save have in common: merging the ranks' manifests, and checking by
// checksum that replicated data is equal on all ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/merge.h"
#include "transport/collective.h"

namespace shardproof::detail {

// Makes one round of the collective. `manifests` are all members' encoded manifests, and `own` is
// the memory of this member's tensors. With `preferred_rank`, values are not compared.
//
// The caller must throw `errors` in its next round, before it uses any data. Only the first member
// learns whether replicas differ, and meta tensors are also reported only through `errors`.
MergedState merge_and_compare_replicas(Collective& collective,
                                       const std::vector<std::string>& manifests, const Views& own,
                                       std::optional<int> preferred_rank, ErrorCollector& errors);

}  // namespace shardproof::detail
