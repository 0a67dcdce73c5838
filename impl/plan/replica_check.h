// Checks by checksum that replicated boxes are equal on all their holders. The work is divided by
// key: the holders send their checksums to the tensor's owner (plan/rounds.h), which compares them.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/error_collector.h"
#include "plan/tiling.h"

namespace shardproof::detail {

// Returns the CRC32 of a region of this member's tensors.
using Checksum = std::function<uint32_t(const Region&)>;

// False if the outline shows that no box of the tensor has two holders, or that it has no data.
bool may_have_replicas(const GlobalTensor& global);

// Appends the member's pieces of the tensor whose boxes have other holders too.
void add_replicated_pieces(int tensor, const Tiling& tiling, int member,
                           std::vector<OwnPiece>& pieces);

// The work of a Rounds::all_to_all. `pieces` are the member's replicated pieces of all tensors that
// may have replicas, in order of tensor and then of its tiling.
Rounds::Messages checksums_for_owners(const OwnLeaves& own, const std::vector<OwnPiece>& pieces,
                                      int members, const Checksum& checksum);

// Takes that round's result, and adds `replica_mismatch` for a difference. `tilings` must know the
// irregular tensors that `member` owns.
void compare_checksums(const MergedState& merged, Tilings& tilings, int member,
                       const Rounds::Messages& checksums, ErrorCollector& errors);

}  // namespace shardproof::detail
