// The checks and connections that a group over NCCL needs before its first transfer.
#pragma once

#include <c10/core/Device.h>

#include <chrono>

namespace c10d {
class Backend;
}

namespace shardproof::detail {

// Throws Error (unsupported) under an allocator with which NCCL cannot send part of a tensor.
void check_allocator();

// Exchanges a byte with every other rank, each of which must call this too.
//
// NCCL connects two ranks at their first transfer, and blocks the calling thread until both have
// come. Another thread may not abort a communicator meanwhile, so that wait cannot be given a
// deadline later on. Throws what the backend throws, or std::runtime_error after `timeout`.
void connect_all_pairs(c10d::Backend& backend, c10::Device gpu, std::chrono::milliseconds timeout);

}  // namespace shardproof::detail
