// Makes one index for the checkpoints that have none: those with an index for each rank, and those
// made of safetensors files. Errors name the file at fault.
#pragma once

#include "checkpoint/raw_index.h"

namespace shardproof::detail {

Index merge_rank_indexes(const RawIndex& raw, const Folder& folder, int reader);

Index merge_safetensors(const RawIndex& raw, const Folder& folder);

}  // namespace shardproof::detail
