// Finds where a pickle ends in a file that goes on after it, without loading or parsing it.
#pragma once

#include <cstdint>

#include "storage/byte_range.h"

namespace shardproof::detail {

// Returns the length in bytes of the pickle that starts at `start`. Throws Error: `corrupt`, or
// `unsupported` if it is longer than kMaxPickleBytes.
int64_t pickle_length(const ByteRange& file, int64_t start);

}  // namespace shardproof::detail
