// Makes the kernel back new host memory with pages before it is written, which is cheaper than
// taking a page fault for each page during a copy.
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

// Writes a zero byte to untouched memory, and returns the CPU time that the page fault took.
std::chrono::nanoseconds first_touch(std::byte* address);

// Populates a new mapping, which must start on a huge page, with the cheaper kind of page.
//
// A huge page usually costs a tenth of the ordinary pages that it replaces. But it costs several
// times as much when the kernel must compact memory for it, or a hypervisor has taken the free ones
// back. So this times each huge page with `touch`, and switches to ordinary pages once those are
// cheaper.
//
// A mapping larger than kMostPopulated only asks for huge pages, and its writers take the page
// faults. That many ordinary pages would be cut from huge ones anyway.
void choose_pages(std::span<std::byte> mapping,
                  const std::function<std::chrono::nanoseconds(std::byte*)>& touch = first_touch);

// Starts a thread that populates `runs` from the last to the first, while the caller writes them
// from the first to the last, so that two cores share the cost of the page faults. The thread
// changes no byte. None is started if few pages are missing. The memory must outlive the thread.
std::jthread populate_backwards(std::vector<std::span<std::byte>> runs);

}  // namespace shardproof::detail
