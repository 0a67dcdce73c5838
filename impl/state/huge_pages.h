// Host memory for results. The first touch of ordinary pages costs more than the copy that
// fills them, and an allocator's blocks start and end with up to 2 MiB of those.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

namespace shardproof::detail {

// Hands out consecutive blocks of one mapping. A huge page goes back to the system once this and
// all the blocks on it are gone, so a block keeps less than 4 MiB besides itself.
class HugePages {
  class Mapping;

 public:
  // May be destroyed on any thread.
  class Block {
   public:
    Block(std::shared_ptr<Mapping> mapping, std::span<std::byte> bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    std::span<std::byte> bytes() const { return bytes_; }

   private:
    friend class HugePages;

    std::shared_ptr<Mapping> mapping_;
    std::span<std::byte> bytes_;
  };

  // What a block takes up, since each is aligned for any dtype.
  static size_t room_for(size_t bytes);

  // Has no room if that is less than one huge page, or if the system refuses.
  explicit HugePages(size_t room);

  // Null for no bytes, or if there is no room.
  std::unique_ptr<Block> take(size_t bytes);

 private:
  std::optional<Block> all_;
  size_t taken_ = 0;
};

// For memory that is about to be written from first to last: a thread that has the system provide
// its missing pages from the other end, so that two cores share that cost. It changes no byte.
// There is none if little is missing. The memory must outlive the thread.
std::jthread populate_backwards(std::vector<std::span<std::byte>> runs);

}  // namespace shardproof::detail
