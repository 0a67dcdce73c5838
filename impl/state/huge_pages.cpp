#include "state/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace shardproof::detail {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which Linux before 5.14 declines.

}  // namespace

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
