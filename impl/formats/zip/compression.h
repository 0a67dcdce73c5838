// Decompresses records: zstd around a whole zip archive, and deflate for an entry inside one.
// Damage is thrown as Error (corrupt).
#pragma once

#include <cstdint>

#include "storage/byte_range.h"

namespace shardproof::detail {

// The highest possible compression ratios. They bound what a record of a given length can hold.
inline constexpr int64_t kMaxDeflateRatio = 1032;
inline constexpr int64_t kMaxZstdRatio = 1 << 15;

// Returns the decompressed contents as a range that uses bounded memory.
//
// The stream is decoded once here, since nothing else tells its size. After that, reading its first
// MiB or its end is free. Reading the rest in rising order decodes it once more, and each step
// backwards starts that pass again.
ByteRange zstd_contents(ByteRange stream);

// Decompresses a raw deflate stream into memory. The result must have `size` bytes. Throws Error
// (unsupported) if the stream or the result is over 1 GiB.
ByteRange inflated(const ByteRange& stream, int64_t size);

}  // namespace shardproof::detail
