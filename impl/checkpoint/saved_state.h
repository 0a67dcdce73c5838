// A checkpoint seen as a source like any other: a manifest whose shards are records.
#pragma once

#include <functional>
#include <optional>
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
  int tensor;  // Among the distinct tensors of that record.
};

// Points into the index.
struct SavedState {
  Manifest manifest;
  std::vector<const Item*> items;                // By tensor: the one that is it or holds it.
  std::vector<std::vector<StoredShard>> shards;  // As the manifest's.
  Unreadable unreadable;
};

// `read_object` returns a non-tensor item's value. Where it returns nothing, because the value is
// of no interest, the tree has None; where it throws, or the item has a defect, the node is
// unreadable. Throws Error (corrupt) if the index contradicts itself.
SavedState saved_state(const Index& index,
                       const std::function<std::optional<StoredValue>(const Item&)>& read_object);

// Whether the index gives the tensor a full set of records that can be read. If not, adds why.
bool check_stored(const SavedState& saved, int tensor, Findings& findings);

// Throws what `check_stored` would find of a tensor item.
void check_chunks(const Item& item);

}  // namespace shardproof::detail
