// Summarizes every checkpoint under a folder as plain data, so that the folders of two runs can be
// compared without keeping either. Tensors are streamed, so memory does not grow with them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace harness {

// One tensor or plain value. Two items hold the same value exactly when they are equal.
struct ItemDigest {
  enum class Kind { tensor, value };

  std::string key;  // Flat and dotted, and unique in its checkpoint: "state.0.exp_avg".
  Kind kind = Kind::tensor;
  std::string dtype;           // "bfloat16", or a plain value's Python class: "builtins.int".
  std::vector<int64_t> shape;  // Empty for a plain value.
  // For a tensor, the SHA-256 of its row-major bytes in hexadecimal. For a plain value, one line of
  // text much as Python shows it; a long one is cut, and ends in the SHA-256 of the whole.
  std::string digest;

  bool operator==(const ItemDigest&) const = default;
};

struct CheckpointDigest {
  std::string path;    // Relative: a file, a weight map, or a DCP's folder, which may be ".".
  std::string layout;  // As `inspect --json` names it: "torch", "dcp", "safetensors"...
  std::vector<ItemDigest> items;  // In the order in which they are stored.
};

struct FileRemark {
  std::string path;  // Relative.
  std::string reason;
};

struct FolderDigests {
  std::vector<CheckpointDigest> checkpoints;  // Those that were read in full, sorted by path.
  std::vector<CheckpointDigest> json_files;   // Side files, each value as an item of class "json".
  std::vector<FileRemark> damaged;            // Also what is missing, or cannot be read.
  std::vector<FileRemark> not_judged;         // Files of other kinds, and superseded weights.
};

// Says whether to read the file or checkpoint at a relative path.
using PathFilter = std::function<bool(const std::string& path)>;

// Reads the folder and its subfolders, and prints nothing. What `wanted` refuses is left out of
// every list. A folder that is missing or holds no checkpoint is no error. Throws only if the
// system fails to read a file.
FolderDigests digest_folder(const std::filesystem::path& folder, const PathFilter& wanted = {});

}  // namespace harness
