// Finds out what a path holds: which files make up which checkpoints, which are side files, and
// which ought to be there and are not. It reads indexes and the starts of files, but no tensors.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "checkpoint_tools/part.h"

namespace harness {

// Returns the parts of a folder and its subfolders, sorted by name. Every file is in one of them.
// Throws shardproof::Error (io).
std::vector<Part> survey_folder(const std::filesystem::path& folder);

// The same for a path that a user gave, which may also be one file or an index. Throws UsageError
// if there is neither a checkpoint nor a sign that one was lost.
std::vector<Part> survey(const std::filesystem::path& path);

// Returns the checkpoint that the path stands for: its main one, or its only one. May return null.
const Part* main_checkpoint(const std::vector<Part>& parts);

// The message for a path that has no such checkpoint, where one is needed.
std::string several_checkpoints(const std::filesystem::path& path, const std::vector<Part>& parts);

}  // namespace harness
