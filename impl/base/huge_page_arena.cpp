#include "base/huge_page_arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/prefault.h"

namespace shardproof::detail {
namespace {

constexpr size_t kBlockAlignment = 64;

}  // namespace

// Counts the blocks on each huge page, and unmaps a page when its count drops to zero.
class HugePageArena::Mapping {
 public:
  explicit Mapping(std::span<std::byte> all)
      : data_(all.data()), bytes_(all.size()), users_(pages_of(all).second) {}

  void retain(std::span<std::byte> block) {
    for (auto [page, end] = pages_of(block); page < end; ++page) ++users_[page];
  }

  void release(std::span<std::byte> block) {
    const auto [first, end] = pages_of(block);
    size_t unused_from = first;
    for (size_t page = first; page < end; ++page) {
      if (--users_[page] > 0) unmap(std::exchange(unused_from, page + 1), page);
    }
    unmap(unused_from, end);
  }

 private:
  std::pair<size_t, size_t> pages_of(std::span<std::byte> block) const {
    const auto offset = static_cast<size_t>(block.data() - data_);
    return {offset / kHugePage, (offset + block.size() + kHugePage - 1) / kHugePage};
  }

  void unmap(size_t first, size_t end) const {
    if (first == end) return;
    ::munmap(data_ + first * kHugePage, std::min(end * kHugePage, bytes_) - first * kHugePage);
  }

  std::byte* data_;
  size_t bytes_;
  std::vector<std::atomic<int>> users_;
};

HugePageArena::Block::Block(std::shared_ptr<Mapping> mapping, std::span<std::byte> bytes)
    : mapping_(std::move(mapping)), bytes_(bytes) {
  mapping_->retain(bytes_);
}

HugePageArena::Block::~Block() {
  mapping_->release(bytes_);
}

size_t HugePageArena::room_for(size_t bytes) {
  return (bytes + kBlockAlignment - 1) / kBlockAlignment * kBlockAlignment;
}

HugePageArena::HugePageArena(size_t room) {
  if (room < kHugePage || room > SIZE_MAX / 2) return;
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t kept = (room + page - 1) / page * page;
  // Map one huge page too many, and then trim both ends so that the start is aligned.
  void* const mapping =
      ::mmap(nullptr, kept + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return;
  const size_t before = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* const data = static_cast<std::byte*>(mapping) + before;
  if (before > 0) ::munmap(mapping, before);
  ::munmap(data + kept, kHugePage - before);
  const std::span all(data, kept);
  choose_pages(all);
  all_.emplace(std::make_shared<Mapping>(all), all);
}

std::unique_ptr<HugePageArena::Block> HugePageArena::take(size_t bytes) {
  if (!all_ || bytes == 0 || room_for(bytes) > all_->bytes().size() - taken_) return nullptr;
  const size_t start = std::exchange(taken_, taken_ + room_for(bytes));
  return std::make_unique<Block>(all_->mapping_, all_->bytes().subspan(start, bytes));
}

}  // namespace shardproof::detail
