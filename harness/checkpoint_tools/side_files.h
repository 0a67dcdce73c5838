// Reads the JSON files beside a checkpoint, such as config.json and trainer_state.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "formats/json/flatten_json.h"

namespace harness {

// A side file is read into memory. A larger one is taken for data, and is not judged.
inline constexpr int64_t kMaxSideFileBytes = 100'000'000;

// Throws shardproof::Error, naming the file.
void read_json(const std::filesystem::path& file, const shardproof::detail::VisitJsonLeaf& visit);

// Returns the text of each value, by its flat key. Throws likewise.
std::map<std::string, std::string> json_values(const std::filesystem::path& file);

}  // namespace harness
