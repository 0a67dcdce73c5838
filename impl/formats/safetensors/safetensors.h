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

// What the header says about one tensor.
struct Safetensor {
  std::string key;
  std::string dtype_name;  // As the format spells it.
  Dtype dtype = nullptr;   // Null if the library does not know the dtype.
  Shape shape;
  int64_t start = -1;  // Where its bytes start, counted from the start of the file.
  int64_t length = 0;
  // Where it lies in the global tensor, if PyTorch saved it as a shard.
  std::optional<Shape> offsets;
};

// The format's own limit.
inline constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;

// Returns the header's JSON text.
std::string read_safetensors_header(const ByteRange& file);

// Returns the tensors in the order of their bytes, which must fill the rest of the file exactly.
std::vector<Safetensor> parse_safetensors_header(std::string_view header, int64_t file_size);

}  // namespace shardproof::detail
