// Host memory for results. The first touch of ordinary pages costs more than the copy that
// fills them, and an allocator's blocks start and end with up to 2 MiB of those.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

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

}  // namespace shardproof::detail
