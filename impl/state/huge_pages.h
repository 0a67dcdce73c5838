// Host memory for large results. The first touch of ordinary pages costs more than the copy that
// fills them, and an allocator's blocks start and end with up to 2 MiB of those.
#pragma once

#include <cstddef>
#include <memory>

namespace shardproof::detail {

class HugePages {
 public:
  // Null for less than one huge page, or if the system refuses. Takes no more memory than asked for.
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

}  // namespace shardproof::detail
