// Weight map.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace shardproof::detail {

// The file of each key, from a Hugging Face model.safetensors.index.json.
std::map<std::string, std::string> parse_weight_map(std::string_view json);

}  // namespace shardproof::detail
