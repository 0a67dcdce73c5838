// From a stored checkpoint to the scenario language, for `shapes_from`.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

// A TOML document whose `tree` declares the checkpoint's tensors under their flat keys. Throws
// UsageError.
std::string declared_tree(const std::filesystem::path& checkpoint);

}  // namespace harness
