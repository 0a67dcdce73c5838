// Merges the manifests of all ranks into the one state that they hold between them, as
// docs/contract.md defines it. The ranks of an operation are its members, numbered from 0. Every
// member that merges the same manifests gets the same result, so none has to send it.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/global_tensor.h"
#include "plan/manifest.h"

namespace shardproof::detail {

// All the members' states as one. It can be moved but not copied, since its parts point into each
// other.
struct MergedState {
  MergedState() = default;
  MergedState(MergedState&&) noexcept = default;
  MergedState& operator=(MergedState&&) noexcept = default;

  std::vector<TensorSpecs> member_specs;  // Indexed by member.
  std::deque<Tiling> tilings;
  TreeSpec tree;  // Its TensorRefs index `global_tensors`.
  // Where tensors are tied, the tree refers only to the first. The others are still listed here,
  // because their replicas must be compared too.
  std::vector<GlobalTensor> global_tensors;
  std::vector<int> distinct;  // The ids of the global tensors that the tree refers to.
  // The member whose values are taken where replicas differ. If unset, they must not differ.
  std::optional<int> preferred;

  // Chooses the holder from which `receiver` gets the box: the preferred member if there is one,
  // and otherwise the receiver itself. If that member does not hold it, the first that does.
  const Holder& source_for(const HeldBox& held, int receiver) const;
};

// Takes each member's encoded manifest and global rank. Adds an error for every disagreement that
// the manifests show; the tensors' data is not compared.
MergedState merge(const std::vector<std::string>& manifests, const std::vector<int>& ranks,
                  std::optional<int> preferred, ErrorCollector& errors);

}  // namespace shardproof::detail
