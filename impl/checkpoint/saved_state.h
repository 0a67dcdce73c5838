// Presents a checkpoint as a manifest whose shards are its records, so that a load is matched and
// planned by the same code as a transfer from another rank.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "base/error_collector.h"
#include "formats/dcp/index.h"
#include "formats/pickle/torch_pickle.h"
#include "plan/manifest.h"
#include "plan/match.h"

namespace shardproof::detail {

// Where one shard's values are.
struct StoredShard {
  const Location* location;
  int tensor;  // Which of that record's distinct tensors it is.
};

// It points into the index, which must outlive it.
struct SavedState {
  Manifest manifest;
  std::vector<const Item*> items;  // For each tensor, the item that is that tensor or holds it.
  std::vector<std::vector<StoredShard>> shards;  // Indexed by tensor and shard, like the manifest.
  Unreadable unreadable;
  std::set<Path> own_paths;  // The paths at or below which the reader has per-rank leaves.
};

// The member of a load for which a state is built.
struct LoadingMember {
  int member = 0;
  int members = 1;
};

// Builds the state that the index describes. Throws Error (corrupt) if the index contradicts
// itself.
//
// `read_object` is called for each non-tensor item. It may return nothing for a value that is not
// needed, and the tree then has None there. If it throws Error, or an item has an `error`, the node
// is marked as unreadable.
//
// With `reader`, the state has that member's per-rank leaves (plan/per_rank.h) in their places, and
// none of the other members'. If another number of ranks saved them, it has none at all. Without
// `reader`, it has all of them, as they are stored.
SavedState saved_state(const Index& index,
                       const std::function<std::optional<StoredValue>(const Item&)>& read_object,
                       std::optional<LoadingMember> reader = std::nullopt);

// Call this when the index's chunks have changed. The tree and the tensors' ids stay as they are.
void update_chunks(SavedState& saved);

// Returns whether the tensor's chunks pass `check_chunks`. If not, adds the error.
bool check_stored(const SavedState& saved, int tensor, ErrorCollector& errors);

// Throws Error (corrupt) unless a tensor item's chunks tile it, and each has a record that is long
// enough. It reads no file.
void check_chunks(const Item& item);

}  // namespace shardproof::detail
