// The rounds that consolidate and save have in common: forming the union, and comparing replicas.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/merge.h"
#include "transport/collective.h"

namespace shardproof::detail {

// Takes one round. `manifests` are all members', encoded; `own` is the memory behind this one's.
// With `preferred_rank`, values are not compared.
//
// The caller must raise `findings` in its next round, before it uses any data: only one member
// knows whether replicas differ, and meta tensors are noted there too.
Union take_census(Party& party, const std::vector<std::string>& manifests, const Views& own,
                  std::optional<int> preferred_rank, Findings& findings);

}  // namespace shardproof::detail
