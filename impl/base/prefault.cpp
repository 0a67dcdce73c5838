#include "base/prefault.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <system_error>
#include <utility>

namespace shardproof::detail {
namespace {

using std::chrono::nanoseconds;

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which fails before Linux 5.14.
constexpr size_t kMinBytesForThread = 32 << 20;
constexpr std::chrono::microseconds kCheapHugePageCost(300);
constexpr int kSlowPagesInARow = 2;

size_t page_size() {
  static const auto bytes = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  return bytes;
}

std::byte* page_of(std::byte* address) {
  return address - reinterpret_cast<uintptr_t>(address) % page_size();
}

nanoseconds thread_time() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds(now.tv_sec) + nanoseconds(now.tv_nsec);
}

void write_zero(std::byte* address) {
  *static_cast<volatile std::byte*>(address) = {};
}

// Estimates, from a smaller sample, the time to fault in a huge page's worth of ordinary pages.
nanoseconds cost_of_ordinary_pages() {
  constexpr int kSamplesInAHugePage = 8;
  constexpr size_t kBytes = kHugePage / kSamplesInAHugePage;
  void* const sample =
      ::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (sample == MAP_FAILED) return nanoseconds::max();
  const nanoseconds start = thread_time();
  for (size_t at = 0; at < kBytes; at += page_size())
    write_zero(static_cast<std::byte*>(sample) + at);
  const nanoseconds cost = (thread_time() - start) * kSamplesInAHugePage;
  ::munmap(sample, kBytes);
  return cost;
}

// Guesses whether the run is resident already, from the page in its middle.
bool is_present(std::span<std::byte> run) {
  unsigned char present = 1;
  ::mincore(page_of(&run[run.size() / 2]), 1, &present);
  return (present & 1) != 0;
}

}  // namespace

nanoseconds first_touch(std::byte* address) {
  const nanoseconds start = thread_time();
  write_zero(address);
  return thread_time() - start;
}

void choose_pages(std::span<std::byte> mapping,
                  const std::function<nanoseconds(std::byte*)>& touch) {
  ::madvise(mapping.data(), mapping.size(), MADV_HUGEPAGE);
  std::optional<nanoseconds> ordinary;
  if (mapping.size() > kMostPopulated) mapping = mapping.last(mapping.size() % kHugePage);
  for (int slow = 0; slow < kSlowPagesInARow && mapping.size() >= kHugePage;) {
    const nanoseconds cost = touch(mapping.data());
    mapping = mapping.subspan(kHugePage);
    if (cost > kCheapHugePageCost && !ordinary) ordinary = cost_of_ordinary_pages();
    slow = ordinary && cost > *ordinary ? slow + 1 : 0;
  }
  ::madvise(mapping.data(), mapping.size(), MADV_NOHUGEPAGE);
  // One call is cheaper than a page fault for each ordinary page.
  ::madvise(mapping.data(), mapping.size(), kPopulateWrite);
}

std::jthread populate_backwards(std::vector<std::span<std::byte>> runs) {
  std::erase_if(runs, [](auto run) { return run.size() < kHugePage / 2 || is_present(run); });
  size_t bytes = 0;
  for (const auto run : runs) bytes += run.size();
  if (bytes < kMinBytesForThread) return {};
  try {
    return std::jthread([runs = std::move(runs)](const std::stop_token& stop) {
      for (auto run = runs.rbegin(); run != runs.rend() && !stop.stop_requested(); ++run) {
        std::byte* const first = page_of(run->data());
        ::madvise(first, run->data() + run->size() - first, kPopulateWrite);
      }
    });
  } catch (const std::system_error&) {
    return {};  // The writer then takes every page fault itself.
  }
}

}  // namespace shardproof::detail
