// The commands that look into stored checkpoints: inspect, verify and diff.
// docs/checkpoint-tools.md describes what they print.
//
// A path names a file of torch.save or safetensors, an index, or a folder, of which everything is
// judged, subfolders included. Each function throws UsageError if there is no checkpoint there that
// can be read, and any other exception if the system fails to read it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace harness {

struct Inspection {
  bool is_intact = false;           // Whether no damage was found in the parts that were read.
  std::optional<std::string> json;  // Absent if the main checkpoint cannot be opened.
};

// Lists the items. It reads the tensors' data only if `sha256` is set.
Inspection inspect_checkpoint(const std::filesystem::path& path, bool sha256, std::ostream& out);

// Reads everything, and returns whether it is intact.
bool verify_checkpoint(const std::filesystem::path& path, std::ostream& out);

// Two floats agree if |first - second| <= absolute + relative * |second|.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// Returns whether both can be read and hold the same values: bit for bit, or within the tolerance,
// which also lets dtypes differ.
bool diff_checkpoints(const std::filesystem::path& first, const std::filesystem::path& second,
                      const std::optional<Tolerance>& tolerance, std::ostream& out);

struct TensorListing {
  std::string key;    // The flat, dotted key.
  std::string dtype;  // As PyTorch names it: "bfloat16".
  std::vector<int64_t> shape;
};

// Lists the tensors of the path's main checkpoint in their stored order, without reading their
// data. Damage is a UsageError too.
std::vector<TensorListing> list_tensors(const std::filesystem::path& path);

}  // namespace harness
