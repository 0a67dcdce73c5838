// Makes one index for the checkpoints that have none: those with an index for each rank, and those
// made of safetensors files. Errors name the file at fault.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "format/discovery.h"

namespace shardproof::detail {

Index merge_rank_indexes(const RawIndex& raw, const Folder& folder, int reader);

Index merge_safetensors(const RawIndex& raw, const Folder& folder);

// The file of each key, from a Hugging Face model.safetensors.index.json.
std::map<std::string, std::string> parse_weight_map(std::string_view json);

}  // namespace shardproof::detail
