// Looks into stored checkpoints. docs/checkpoint-tools.md describes what is printed.
//
// A path names a checkpoint's folder, its index, or one .safetensors file. Each function throws
// UsageError if there is no checkpoint there that can be read, and any other exception if the
// system fails to read it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace harness {

struct Inspection {
  bool is_intact = false;           // As far as it was read.
  std::optional<std::string> json;  // Absent if the index is damaged.
};

// Lists the items. Only with `sha256` does it read the tensors.
Inspection inspect_checkpoint(const std::filesystem::path& path, bool sha256, std::ostream& out);

// Reads everything, and returns whether it is intact.
bool verify_checkpoint(const std::filesystem::path& path, std::ostream& out);

// Returns whether both can be read and hold the same values, bit for bit.
bool diff_checkpoints(const std::filesystem::path& first, const std::filesystem::path& second,
                      std::ostream& out);

struct TensorListing {
  std::string key;    // Flat.
  std::string dtype;  // As PyTorch names it: "bfloat16".
  std::vector<int64_t> shape;
};

// The tensors, in the index's order, without reading them. Damage is a UsageError too.
std::vector<TensorListing> list_tensors(const std::filesystem::path& path);

}  // namespace harness
