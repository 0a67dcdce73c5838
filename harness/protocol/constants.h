// Numbers on which a warden and its rank must agree.
#pragma once

#include <cstdint>

namespace harness {

inline constexpr int kProtocolVersion = 1;

// Names the descriptor of a rank's socket.
inline constexpr const char* kSocketVariable = "SHARDPROOF_SOCKET";

// Set in a C++ rank that is to measure the floors of `bench` instead of its own subject.
inline constexpr const char* kFloorsVariable = "SHARDPROOF_FLOORS";

// Fills padding, watched bytes, pending tensors and freed memory. No generated element equals it.
inline constexpr unsigned char kPoison = 0xDB;

// A report carries a buffer of up to one block whole, and a longer one as a CRC32 a block.
inline constexpr int64_t kBlockBytes = 64 << 10;

}  // namespace harness
