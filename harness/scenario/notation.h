// Parsers for the small notations inside a scenario's values, such as layouts and sizes. Each
// throws a ScenarioError that points at the value.
#pragma once

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

Shape parse_shape(const TomlValue& value);
const DType* parse_dtype(const TomlValue& value);
Layout parse_layout(const TomlValue& value);  // "replicate, shard(0)", "flat", "none"
MemoryForm parse_memory(const TomlValue& value);
std::string parse_device(const TomlValue& value);  // "cpu", "meta", "cuda", "cuda:1"
DeviceMap parse_map_location(const TomlValue& value);
int64_t parse_byte_count(const TomlValue& value);  // 4096, "64 MiB"
Name parse_name(const TomlValue& value);
Rank parse_rank(const TomlValue& value);
std::vector<Rank> parse_ranks(const TomlValue& value);  // One rank, or a non-empty list.

}  // namespace harness
