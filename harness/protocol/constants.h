// Constants on which a warden and its rank must agree.
#pragma once

#include <cstdint>

namespace harness {

inline constexpr int kProtocolVersion = 1;

// The environment variable that tells a child process the descriptor of the socket to its parent.
inline constexpr const char* kSocketVariable = "SHARDPROOF_SOCKET";

// If this environment variable is set, a C++ rank measures the floors of `bench` (the baselines
// that a subject's times are compared with) instead of running its own subject.
inline constexpr const char* kFloorsVariable = "SHARDPROOF_FLOORS";

// The byte that fills padding, watched bytes, pending tensors and freed memory. No generated
// element equals it, so reading such memory by mistake gives a wrong value.
inline constexpr unsigned char kPoison = 0xDB;

// A report carries a buffer of up to this size in full. For a longer buffer it carries one CRC32
// for each block of this size.
inline constexpr int64_t kBlockBytes = 64 << 10;

}  // namespace harness
