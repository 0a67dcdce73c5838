// CRC32, the checksum of zip entries. The library also uses it for the index and to compare
// replicas.
#pragma once

#include <libdeflate.h>

#include <cstdint>
#include <string_view>

namespace shardproof::detail {

// To checksum data in parts, pass the result for the earlier parts as `so_far`.
inline uint32_t crc32(std::string_view bytes, uint32_t so_far = 0) {
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

}  // namespace shardproof::detail
