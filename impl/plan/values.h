// The non-tensor leaves of a merged state. They change from one save to the next, as a step count
// does, so they travel apart from the outline, and no plan depends on them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/merge.h"

namespace shardproof::detail {

// One member's view of the values. The constructor's arguments must outlive it.
class Values {
 public:
  // `manifest` must have the structure from which `own` was made. If `preferred` is set, values are
  // not compared: that member's are taken or, where it has none, those of the first member that
  // has.
  Values(const MergedState& merged, const OwnLeaves& own, const Manifest& manifest,
         std::optional<int> preferred);

  // The work and the combination of a Rounds::all_reduce. `is_private` marks, by id, the values
  // that need not travel; it may be empty. `combine` throws Error (replica_mismatch) if values
  // differ.
  std::string offer(const std::vector<bool>& is_private) const;
  std::string combine(std::string_view earlier, std::string_view later) const;

  // Takes that round's result.
  void accept(std::string chosen);

  // Puts the values into a part of the merged tree. Each must have travelled, or be this member's.
  void fill(TreeSpec& node) const;

 private:
  const MergedState& merged_;
  const OwnLeaves& own_;
  std::optional<int> preferred_;
  std::vector<const TreeSpec*> own_values_;  // In the order of the member's tree.
  std::string chosen_;
  std::vector<std::string_view> encoded_;  // By id, in `chosen_`. Empty if it did not travel.
};

}  // namespace shardproof::detail
