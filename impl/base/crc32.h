// The checksum of zip files.
#pragma once

#include <libdeflate.h>

#include <cstdint>
#include <string_view>

namespace shardproof::detail {

// `so_far` is the checksum of the bytes that come before these.
inline uint32_t crc32(std::string_view bytes, uint32_t so_far = 0) {
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

}  // namespace shardproof::detail
