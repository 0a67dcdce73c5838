// A checkpoint seen as a source like any other: a manifest whose shards are records.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "format/index.h"
#include "format/torch_pickle.h"
#include "state/findings.h"
#include "state/manifest.h"

namespace shardproof::detail {

// Where one shard's values are.
struct StoredShard {
  const Item* item;
  const Location* location;
  int tensor;  // Among the distinct tensors of that record.
};

// Points into the index.
struct SavedState {
  Manifest manifest;
  std::vector<std::vector<StoredShard>> shards;  // As the manifest's.
};

// `read_object` returns a non-tensor item's value. Where it returns nothing, because the value is
// of no interest, the tree has None. Throws Error (corrupt).
SavedState saved_state(const Index& index,
                       const std::function<std::optional<StoredValue>(const Item&)>& read_object);

// Whether the index gives the tensor a full set of records that can be read. If not, adds why.
bool check_stored(const SavedState& saved, int tensor, Findings& findings);

// The same for one record, which must hold at least `payload_bytes`.
bool check_location(const Item& item, const Location& location, int64_t payload_bytes,
                    Findings& findings);

}  // namespace shardproof::detail
