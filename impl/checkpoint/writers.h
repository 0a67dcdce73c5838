// Chooses which of a box's holders writes it, so that replicas share the work of a save.
//
// For a regular tensor, each member works out its own part. For an irregular one, the tensor's
// owner (plan/rounds.h) chooses, and tells the holders. With a preferred member, that one writes
// all that it holds, and the first holder writes any other box.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plan/tiling.h"

namespace shardproof::detail {

// Each record adds this to its writer's load, so that many small records are balanced too.
inline constexpr int64_t kRecordCost = 4 << 10;

// All members must ask about the same tensors in the same order, and those must be regular.
class RegularWriters {
 public:
  RegularWriters(int member, std::optional<int> preferred)
      : member_(member), preferred_(preferred) {}

  // Whether this member writes its pieces of the tensor, which must not be partial.
  bool writes(const GlobalTensor& global);

  // The member that writes a plain tensor.
  int writer_of(const GlobalTensor& global);

  // Whether this member holds the tensor, and another holds the same pieces.
  bool is_replica(const GlobalTensor& global) { return replicas_of(global).peers.size() > 1; }

 private:
  // The n-th members at all positions of a mesh form its n-th replica.
  struct Replicas {
    using Load = std::pair<int64_t, int>;  // The bytes that a replica writes, and its number.

    std::vector<int> peers;  // The members at this member's position, in rising order.
    std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  };

  Replicas& replicas_of(const GlobalTensor& global);
  int take_turn(const GlobalTensor& global);

  int member_;
  std::optional<int> preferred_;
  std::unordered_map<const MemberList*, Replicas> replicas_;
};

// What the owners of irregular tensors have told a member, in order of tensor and of its tiling.
struct Assignment {
  std::vector<OwnPiece> written;
  std::vector<OwnPiece> compared;  // As `checksums_for_owners` takes them.
};

// The work of a Rounds::all_to_all: assigns the boxes of the tensors that this member owns. They
// must be in `tilings`, and not be partial.
Rounds::Messages assign_boxes(const MergedState& merged, Tilings& tilings,
                              const std::vector<int>& tensors, std::optional<int> preferred);

// Takes that round's result.
Assignment read_assignment(const Rounds::Messages& messages);

}  // namespace shardproof::detail
