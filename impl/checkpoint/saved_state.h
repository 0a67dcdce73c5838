// Presents a checkpoint as a manifest whose shards are its records, so that a load is matched and
// planned by the same code as a transfer from another rank.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "base/error_collector.h"
#include "formats/dcp/catalog.h"
#include "formats/pickle/torch_pickle.h"
#include "plan/manifest.h"
#include "plan/match.h"

namespace shardproof::detail {

struct SavedState {
  // The id of a tensor item is its number. The tensors inside other items have the ids after those.
  Manifest manifest;
  StoredItems items;
  std::vector<TensorAddress> inner;  // Where each of those later tensors is.
  Unreadable unreadable;
  std::set<Path> own_paths;  // The paths at or below which the reader has per-rank leaves.

  bool is_inner(int tensor) const { return tensor >= items.size(); }
  TensorAddress address(int tensor) const {
    return is_inner(tensor) ? inner[tensor - items.size()] : TensorAddress{tensor, 0};
  }
  const Location& location(int tensor, int shard) const {
    return items.location(address(tensor).item, shard);
  }

  // Returns an item as an Index has it, but without its chunks.
  Item item(int number) const;
  Chunk chunk(int item, int shard) const;

  // Replaces a tensor item's chunks.
  void set_chunks(int item, std::vector<Chunk> chunks);
};

// The member of a load for which a state is built.
struct LoadingMember {
  int member = 0;
  int members = 1;
};

// Builds the state that the catalog describes. Throws Error (corrupt) if the catalog contradicts
// itself.
//
// `read_object` is called for each non-tensor item. It may return nothing for a value that is not
// needed, and the tree then has None there. If it throws Error, or the item has an error, the node
// is marked as unreadable.
//
// With `reader`, the state has that member's per-rank leaves (plan/per_rank.h) in their places, and
// none of the other members'. If another number of ranks saved them, it has none at all. Without
// `reader`, it has all of them, as they are stored.
SavedState saved_state(Catalog catalog,
                       const std::function<std::optional<StoredValue>(const Item&)>& read_object,
                       std::optional<LoadingMember> reader = std::nullopt);

// Removes the pairings whose saved tensor does not pass `check_chunks`, and adds its error.
void refuse_damaged(const SavedState& saved, std::vector<Pairing>& pairings,
                    ErrorCollector& errors);

// Throws Error (corrupt) unless a tensor item's chunks tile it, and each has a record that is long
// enough. It reads no file.
void check_chunks(const Item& item);

}  // namespace shardproof::detail
