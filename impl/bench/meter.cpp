#include "bench/meter.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <new>

namespace {

int64_t heap_in_use = 0;
int64_t heap_peak = 0;

void* counted(void* memory) {
  if (!memory) throw std::bad_alloc();
  heap_in_use += static_cast<int64_t>(::malloc_usable_size(memory));
  heap_peak = std::max(heap_peak, heap_in_use);
  return memory;
}

void release(void* memory) {
  heap_in_use -= static_cast<int64_t>(::malloc_usable_size(memory));
  std::free(memory);
}

}  // namespace

// The other forms of these operators call the ones below.
void* operator new(size_t bytes) {
  return counted(std::malloc(bytes));
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  return counted(::memalign(static_cast<size_t>(alignment), bytes));
}
void operator delete(void* memory) noexcept {
  release(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  release(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  release(memory);
}

namespace shardproof::detail {

Cost measure(const std::function<void()>& work) {
  ::malloc_trim(0);  // The work must not inherit pages that the simulation has touched.
  const int64_t heap_before = heap_peak = heap_in_use;
  const std::clock_t cpu_start = std::clock();
  const auto wall_start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - wall_start;
  return {static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC, wall.count(),
          heap_peak - heap_before};
}

}  // namespace shardproof::detail
