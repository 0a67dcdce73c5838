// Measures the time and the heap that a piece of work takes, in a program with a single thread.
#pragma once

#include <cstdint>
#include <functional>

namespace shardproof::detail {

struct Cost {
  double cpu_seconds;
  double wall_seconds;
  int64_t heap_bytes;  // The highest rise of the memory that operator new has handed out.
};

Cost measure(const std::function<void()>& work);

}  // namespace shardproof::detail
