// The union of the members' states, as docs/contract.md lays down. Every member that merges the
// same manifests gets the same result.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/global_tensor.h"
#include "plan/manifest.h"

namespace shardproof::detail {

// Cannot be copied, since its parts point into each other.
struct Union {
  Union() = default;
  Union(Union&&) noexcept = default;
  Union& operator=(Union&&) noexcept = default;

  std::vector<TensorSpecs> tensors;  // By member.
  std::deque<Tiling> tilings;
  Outline tree;  // Refers to `spreads`.
  // Includes those that the tree replaces by one that they are tied to. Their replicas, too, must
  // be compared.
  std::vector<Spread> spreads;
  std::vector<int> distinct;  // The spreads that the tree refers to.
  // The member whose values count where replicas differ. Unset: they must not differ.
  std::optional<int> preferred;

  // Whose copy of the box `receiver` gets.
  const Holder& source_for(const HeldBox& held, int receiver) const;
};

// Takes each member's encoded manifest and global rank. Checks everything but the tensors' data.
Union merge(const std::vector<std::string>& manifests, const std::vector<int>& ranks,
            std::optional<int> preferred, Findings& findings);

}  // namespace shardproof::detail
