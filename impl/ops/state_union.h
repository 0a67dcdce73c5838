// The rounds in which the members of a transfer learn what they hold between them: the union of
// their states, and who has which box of it.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/error_collector.h"
#include "plan/tiling.h"
#include "plan/values.h"
#include "transport/collective.h"

namespace shardproof::detail {

class StateUnion {
 public:
  // Makes two rounds. `describe` runs in the first, and returns this member's manifest, or null if
  // it has no part in the union. That manifest and the collective must outlive this object.
  StateUnion(Collective& collective, Leaves leaves,
             const std::function<const Manifest*()>& describe);

  // Call either this, as work of the next round, or `compare_replicas`.
  void find_tilings();

  // Makes two rounds, which throw if replicas differ, and refuses meta tensors. With `preferred`,
  // nothing is compared and that member's values count. With `only_to`, no other member learns the
  // values.
  void compare_replicas(const Views& views, std::optional<int> preferred,
                        std::optional<int> only_to);

  // Call this once, after `compare_replicas`. Returns the union as a state of whole tensors on the
  // host, whose ids are those of the global tensors.
  Manifest take_whole();

  const Tiling& tiling_of(int tensor) { return tilings_.of(merged, tensor); }

  MergedState merged;
  OwnLeaves own;
  ErrorCollector errors;  // The caller must throw what is left here.

 private:
  Collective& collective_;
  const Manifest nothing_{TreeSpec::Dict()};
  const Manifest* manifest_ = nullptr;
  Rounds::Messages boxes_;
  Tilings tilings_;
  std::optional<Values> values_;
};

}  // namespace shardproof::detail
