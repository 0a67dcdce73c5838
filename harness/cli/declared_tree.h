// Describes a stored checkpoint in the scenario language. This implements `shapes_from`, with which
// a scenario declares a state shaped like an existing checkpoint.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

// Returns a TOML document whose `tree` declares the shape and dtype of each of the checkpoint's
// tensors, under its flat key. Throws UsageError if the checkpoint is damaged or holds no tensor.
std::string declared_tree(const std::filesystem::path& checkpoint);

}  // namespace harness
