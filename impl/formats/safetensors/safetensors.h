// Reads the safetensors format: a header's length in 8 bytes, the header in JSON, and then the
// tensors' row-major bytes. Damage is thrown as Error (corrupt).
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layout/box.h"
#include "layout/dtype.h"
#include "storage/byte_range.h"

namespace shardproof::detail {

struct Safetensor {
  std::string key;
  std::string dtype_name;  // As the format spells it.
  Dtype dtype = nullptr;   // Null if it is none of ours.
  Shape shape;
  int64_t start = -1;  // Of its bytes, from the start of the header's length.
  int64_t length = 0;
  std::optional<Shape> offsets;  // In a larger tensor, where PyTorch has saved it as a shard.
};

// The format's own limit.
inline constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;

std::string read_safetensors_header(const ByteRange& file);

// In the order of their bytes, which must fill the file exactly.
std::vector<Safetensor> parse_safetensors_header(std::string_view header, int64_t file_size);

}  // namespace shardproof::detail
