// Plans a save: turns the ranks' merged state into the index's items and the data files' records,
// and chooses the member (the rank) that writes each record. Every member that plans the same
// merged state gets the same result.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <vector>

#include "base/error_collector.h"
#include "formats/dcp/index.h"
#include "plan/merge.h"

namespace shardproof::detail {

// A box of a tensor that goes into a record.
struct Payload {
  int tensor;  // An index into MergedState::global_tensors.
  Box box;
  // Where the record's writer holds these values. Null if the box is empty, or must be assembled
  // first: received from other members, or summed from their terms.
  const Holder* local = nullptr;

  bool needs_assembly() const { return !local && volume(box.size) > 0; }
};

// What one call of torch.save would write: a chunk of a tensor, or a non-tensor item.
struct Record {
  int writer;      // The member that writes it.
  TreeSpec value;  // Its TensorRefs index `payloads`.
  absl::InlinedVector<Payload, 1> payloads;
};

// It points into the merged state, which must outlive it.
struct SavePlan {
  Index index;  // Its files and locations are filled in once the records are written.
  std::vector<Record> records;
  // Each item's first record. A tensor has one record for each chunk, and they are consecutive.
  std::vector<int> first_record;
  // The records whose writers hold all their data.
  std::vector<int> direct;
  // The records that need assembly, in rounds that keep each writer's memory bounded.
  std::vector<std::vector<int>> rounds;
};

// `old_key_rule` flattens keys as PyTorch 2.3 does. Adds `unsupported` for flat keys that collide,
// a root that is not a dict, or a leaf that the format cannot hold.
SavePlan plan_save(const MergedState& merged, bool old_key_rule, ErrorCollector& errors);

// Fills in the index's locations, given the location of each record.
void set_locations(SavePlan& plan, const std::vector<Location>& locations);

}  // namespace shardproof::detail
