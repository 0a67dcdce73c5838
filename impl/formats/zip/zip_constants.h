// The constants of the zip format that its reader and its writer share.
#pragma once

#include <cstdint>

namespace shardproof::detail::zip {

// The signatures with which the parts of an archive start.
inline constexpr uint32_t kLocalHeader = 0x04034b50;
inline constexpr uint32_t kDescriptor = 0x08074b50;
inline constexpr uint32_t kCentralHeader = 0x02014b50;
inline constexpr uint32_t kEnd = 0x06054b50;
inline constexpr uint32_t kEnd64 = 0x06064b50;
inline constexpr uint32_t kEnd64Locator = 0x07064b50;

inline constexpr int kLocalHeaderBytes = 30;
inline constexpr int kEndBytes = 22;
inline constexpr int kEnd64Bytes = 56;
inline constexpr int kEnd64LocatorBytes = 20;

// The id of the extra field that holds 64-bit sizes and offsets.
inline constexpr uint16_t kZip64Extra = 1;

// A 32-bit field with this value means that the real value is in a zip64 field.
inline constexpr int64_t kSeeZip64 = 0xffffffff;

}  // namespace shardproof::detail::zip
