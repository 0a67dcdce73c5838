// The stand-in's memory. A device address is in pages that fault when touched, and is never used
// twice; the bytes are elsewhere on the host. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tests/doubles/streams.h"

namespace doubles {

// Both are filled with poison.
std::byte* allocate_on_gpu(int gpu, int64_t bytes);
std::byte* allocate_pinned(int64_t bytes);

// A violation if the memory could be handed out again while queued work still uses it. As in
// LibTorch, work on the stream that allocated device memory is safe, and so is work on one that
// `keep_for` has named.
void release(void* address);
void keep_for(const void* address, StreamId stream);

bool is_pinned(const void* address);

// Where the bytes really are, for as long as the result lives. A violation unless they lie in one
// allocation on that GPU.
std::shared_ptr<std::byte> bytes_behind(const void* address, int64_t extent, int gpu);

// Notes that the work up to the mark uses the allocation, on a device or pinned.
void note_use(const void* address, const Mark& mark);

struct Usage {
  int64_t now = 0;
  int64_t peak = 0;
  int64_t reserved = 0;  // As in LibTorch, freed memory stays reserved until `empty_cache`.
  int64_t peak_reserved = 0;
};
Usage usage_of(int gpu);
void reset_peak(int gpu);
void empty_cache();

}  // namespace doubles
