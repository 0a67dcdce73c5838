// The compressions that a record may have. Damage is thrown as Error (corrupt).
#pragma once

#include <cstdint>

#include "storage/byte_range.h"

namespace shardproof::detail {

// The most that a byte can stand for.
inline constexpr int64_t kMaxDeflateRatio = 1032;
inline constexpr int64_t kMaxZstdRatio = 1 << 15;

// What a zstd stream holds, in bounded memory. It is decoded once here, since nothing else tells
// its size. Reading its first MiB or its end is then free, and reading the rest in rising order
// decodes it once more; each step backwards starts that again.
ByteRange zstd_contents(ByteRange stream);

// What a raw deflate stream holds, which is `size` bytes, in memory. Throws Error (unsupported) if
// either is over 1 GiB.
ByteRange inflated(const ByteRange& stream, int64_t size);

}  // namespace shardproof::detail
