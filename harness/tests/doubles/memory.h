// The memory of the stand-in device, a simulated GPU. A device address lies in pages that the host
// cannot touch without a SIGSEGV, and is never reused. The bytes themselves are kept elsewhere on
// the host. A misuse is a violation, which aborts the process. All functions are thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tests/doubles/streams.h"

namespace doubles {

// These allocate device memory and pinned host memory, filled with poison bytes. Free both with
// `release`.
std::byte* allocate_on_gpu(int gpu, int64_t bytes);
std::byte* allocate_pinned(int64_t bytes);

// Frees an allocation. It is a violation if a real allocator could hand the memory out again while
// queued work still uses it. As in LibTorch, work on the stream that allocated device memory is
// safe, and so is work on a stream that was passed to `record_stream`.
void release(void* address);

// Declares that `stream` uses the allocation at `address`, as Tensor::record_stream does.
void record_stream(const void* address, StreamId stream);

bool is_pinned(const void* address);

// Returns the host memory that backs `extent` bytes at a device address, and keeps it alive for as
// long as the result lives. It is a violation unless the range lies in one allocation on `gpu`.
std::shared_ptr<std::byte> backing_bytes(const void* address, int64_t extent, int gpu);

// Records that the work up to `mark` uses the device or pinned allocation at `address`, for
// `release` to check. Any other address is ignored.
void note_use(const void* address, const Mark& mark);

// This process's use of one GPU's memory, in bytes.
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
