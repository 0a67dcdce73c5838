// Reads a Hugging Face model.safetensors.index.json, which says which file holds each tensor.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace shardproof::detail {

// Returns the file name for each key. Throws Error (corrupt) if the text is malformed, or names a
// file outside the folder.
std::map<std::string, std::string> parse_weight_map(std::string_view json);

}  // namespace shardproof::detail
