// Rounding of sizes and offsets, for alignment.
#pragma once

#include <cstdint>

namespace shardproof::detail {

// The smallest multiple of `multiple` that is at least `value`, which must not be negative.
inline int64_t round_up(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

}  // namespace shardproof::detail
