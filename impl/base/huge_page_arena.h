// Host memory on huge pages, for the tensors that an operation returns.
//
// Faulting in ordinary pages costs more than the copy that fills them. Allocating each tensor
// separately would not avoid that, because an allocator's blocks start and end with up to 2 MiB of
// ordinary pages.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

namespace shardproof::detail {

// Hands out consecutive blocks of one memory mapping. Blocks may outlive the arena. A huge page is
// unmapped once the arena and all the blocks on that page are gone, so a block keeps less than 4
// MiB alive besides its own bytes.
class HugePageArena {
  class Mapping;

 public:
  // Owns a part of the mapping. It may be destroyed on any thread.
  class Block {
   public:
    Block(std::shared_ptr<Mapping> mapping, std::span<std::byte> bytes);
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();

    std::span<std::byte> bytes() const { return bytes_; }

   private:
    friend class HugePageArena;

    std::shared_ptr<Mapping> mapping_;
    std::span<std::byte> bytes_;
  };

  // How much of the arena a block of that size uses, with the padding that aligns it for any dtype.
  static size_t room_for(size_t bytes);

  // Maps `room` bytes. The arena is empty if that is less than one huge page, or if mapping fails.
  explicit HugePageArena(size_t room);

  // Returns null if `bytes` is 0 or does not fit. The caller must then allocate elsewhere.
  std::unique_ptr<Block> take(size_t bytes);

 private:
  // The whole mapping, which keeps every page alive. Unset if the arena is empty.
  std::optional<Block> all_;
  size_t taken_ = 0;
};

}  // namespace shardproof::detail
