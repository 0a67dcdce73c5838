// Having the system provide new host memory as cheaply as it can.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>
#include <thread>
#include <vector>

namespace shardproof::detail {

inline constexpr size_t kHugePage = 2 << 20;
inline constexpr size_t kMostPopulated = 128 << 20;

// Touches new memory, and returns the processor time that this took.
std::chrono::nanoseconds first_touch(std::byte* address);

// For a new mapping that starts on a huge page. A huge page usually costs a tenth of the ordinary
// ones that it replaces, but several times as much where the kernel must compact memory for it or a
// hypervisor has taken the free ones back. So this populates with huge pages only for as long as
// they are cheaper.
//
// A mapping above kMostPopulated just asks for huge pages, and its writers take the faults. That
// many ordinary pages would be cut from huge ones anyway.
void choose_pages(std::span<std::byte> mapping,
                  const std::function<std::chrono::nanoseconds(std::byte*)>& touch = first_touch);

// For memory that is about to be written from first to last: a thread that has the system provide
// its missing pages from the other end, so that two cores share that cost. It changes no byte.
// There is none if little is missing. The memory must outlive the thread.
std::jthread populate_backwards(std::vector<std::span<std::byte>> runs);

}  // namespace shardproof::detail
