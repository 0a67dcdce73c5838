// Host memory for large results. The first touch of ordinary pages costs more than the copy that
// fills them, and an allocator's blocks start and end with up to 2 MiB of those.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <thread>
#include <vector>

namespace shardproof::detail {

class HugePages {
 public:
  // Null for less than one huge page, or if the system refuses. Takes no more memory than asked
  // for.
  static std::unique_ptr<HugePages> map(size_t bytes);

  HugePages(std::byte* data, size_t bytes) : data_(data), bytes_(bytes) {}
  HugePages(const HugePages&) = delete;
  HugePages& operator=(const HugePages&) = delete;
  ~HugePages();

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* data_;
  size_t bytes_;
};

// For memory that is about to be written from first to last: a thread that has the system provide
// its missing pages from the other end, so that two cores share that cost. It changes no byte.
// There is none if little is missing. The memory must outlive the thread.
std::jthread populate_backwards(std::vector<std::span<std::byte>> runs);

}  // namespace shardproof::detail
