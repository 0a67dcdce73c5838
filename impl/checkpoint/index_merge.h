// Builds a single Index for a checkpoint that has none: one with an index for each rank, or one
// made of safetensors files. Errors name the file that caused them.
#pragma once

#include "checkpoint/raw_index.h"

namespace shardproof::detail {

// Where several ranks saved the same value or box, the copy of rank `reader` is used if there is
// one, and otherwise the first.
Index merge_rank_indexes(const RawIndex& raw, const Folder& folder, int reader);

// Puts together the shards that PyTorch saved under one key. Any other key that occurs twice is
// `unsupported`.
Index merge_safetensors(const RawIndex& raw, const Folder& folder);

}  // namespace shardproof::detail
