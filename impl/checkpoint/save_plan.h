// One member's plan for a save: the index's items, and the records that the member writes or helps
// to assemble. It lists no other member's chunks, and depends on no value in the state, so it can
// serve again while the structure stays the same.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "base/error_collector.h"
#include "checkpoint/writers.h"
#include "formats/dcp/index.h"
#include "plan/tiling.h"

namespace shardproof::detail {

// A box of a tensor that goes into a record.
struct Payload {
  int tensor;  // An index into MergedState::global_tensors.
  Box box;
  // Whether the values must first be received from other members, or summed from their terms.
  bool needs_assembly = false;
  // Otherwise, unless the box is empty, where the record's writer holds them. Only it has this.
  std::optional<OwnPiece> local;
};

// What one call of torch.save would write: a chunk of a tensor, or a non-tensor item.
struct Record {
  int item;
  int writer;  // The member that writes it.
  // Its TensorRefs index `payloads`. Its non-tensor leaves are numbered as in MergedState::tree.
  TreeSpec value;
  absl::InlinedVector<Payload, 1> payloads;
};

struct SavePlan {
  // These are the same on all members.
  Index index;  // Without files, chunks and locations.
  std::vector<int>
      stored_as;  // For each item, the first of those tied to it, which has the records.
  std::vector<int> chunk_estimates;    // For each item, roughly how many records it has.
  std::vector<bool> is_private_value;  // By id, the values that only their one holder needs.
  bool compares_replicas = false;

  // This member's records, and every member's that need assembly, in order of item.
  std::vector<Record> records;
  // This member's records for which it holds all the data.
  std::vector<int> direct;
  // The records that need assembly, in rounds that keep each writer's memory bounded.
  std::vector<std::vector<int>> rounds;
  // As `checksums_for_owners` takes them.
  std::vector<OwnPiece> compared;
};

struct SaveRules {
  bool old_key_rule = false;  // Flattens keys as PyTorch 2.3 does.
  // The member whose copies are saved where replicas differ. If unset, they must not differ.
  std::optional<int> preferred;
};

// `tilings` must know the irregular tensors that are partial, and `assignment` cover the other
// irregular ones. `errors` may hold nothing but `unsupported`, and the plan is then good only for
// comparing replicas. Adds `unsupported` for flat keys that collide, a root that is not a dict, or
// a tensor that the format cannot hold.
SavePlan plan_save(const MergedState& merged, const OwnLeaves& own, Tilings& tilings,
                   Assignment assignment, const SaveRules& rules, ErrorCollector& errors);

}  // namespace shardproof::detail
