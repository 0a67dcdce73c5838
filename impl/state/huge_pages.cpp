#include "state/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <system_error>

namespace shardproof::detail {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which Linux before 5.14 declines.
constexpr size_t kWorthAThread = 32 << 20;

std::byte* page_of(std::byte* address) {
  static const auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  return address - reinterpret_cast<uintptr_t>(address) % page;
}

// Judging by the page in its middle.
bool is_present(std::span<std::byte> run) {
  unsigned char present = 1;
  ::mincore(page_of(&run[run.size() / 2]), 1, &present);
  return (present & 1) != 0;
}

}  // namespace

std::jthread populate_backwards(std::vector<std::span<std::byte>> runs) {
  std::erase_if(runs, [](auto run) { return run.size() < kHugePage / 2 || is_present(run); });
  size_t bytes = 0;
  for (const auto run : runs) bytes += run.size();
  if (bytes < kWorthAThread) return {};
  try {
    return std::jthread([runs = std::move(runs)](const std::stop_token& stop) {
      for (auto run = runs.rbegin(); run != runs.rend() && !stop.stop_requested(); ++run) {
        std::byte* const first = page_of(run->data());
        ::madvise(first, run->data() + run->size() - first, kPopulateWrite);
      }
    });
  } catch (const std::system_error&) {
    return {};  // The writer then takes every fault itself.
  }
}

std::unique_ptr<HugePages> HugePages::map(size_t bytes) {
  if (bytes < kHugePage) return nullptr;
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t kept = (bytes + page - 1) / page * page;
  void* const mapping =
      ::mmap(nullptr, kept + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t before = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* const data = static_cast<std::byte*>(mapping) + before;
  if (before > 0) ::munmap(mapping, before);
  ::munmap(data + kept, kHugePage - before);
  ::madvise(data, kept, MADV_HUGEPAGE);
  // The ordinary pages after the last huge one, in one call instead of a fault each.
  ::madvise(data + kept / kHugePage * kHugePage, kept % kHugePage, kPopulateWrite);
  return std::make_unique<HugePages>(data, bytes);
}

HugePages::~HugePages() {
  ::munmap(data_, bytes_);
}

}  // namespace shardproof::detail
