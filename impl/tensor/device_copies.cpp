#include "tensor/device_copies.h"

#include <array>
#include <optional>
#include <utility>

#include "base/round_up.h"
#include "device/fence.h"
#include "tensor/memory.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kSlabBytes = 1 << 20;
constexpr int64_t kAlignment = 64;

class PinnedRing {
 public:
  struct Room {
    View view;
    Fence* fence;  // To be marked after the copy that uses the room has been queued.
  };

  // Row-major room for at most a slab. It is not handed out again by the next call.
  Room take(const Shape& size, Dtype dtype, DeviceId device) {
    if (!memory_.owner) memory_ = allocate_pinned(kSlabBytes * std::ssize(fences_), device);
    const int64_t bytes = round_up(volume(size) * dtype->size, kAlignment);
    if (used_ + bytes > kSlabBytes) {
      const size_t next = (current_ + 1) % fences_.size();
      fences_[next].wait();
      current_ = next;
      used_ = 0;
    }
    std::byte* data = memory_.data + current_ * kSlabBytes + std::exchange(used_, used_ + bytes);
    return {row_major_view(data, size, dtype), &fences_[current_]};
  }

 private:
  Buffer memory_;
  std::array<Fence, 4> fences_;  // One for each slab of the memory.
  size_t current_ = 0;
  int64_t used_ = 0;
};

PinnedRing& ring() {
  thread_local PinnedRing instance;
  return instance;
}

}  // namespace

void upload(const View& to, const View& from) {
  for (const Box& slab : slabs(whole(to.size), kSlabBytes / to.dtype->size)) {
    const PinnedRing::Room room = ring().take(slab.size, to.dtype, to.device);
    copy_values(room.view, from.part(slab));
    start_copy(to.part(slab), room.view);
    room.fence->mark(to.device);
  }
}

void download(const View& from, const std::function<void(const Box&, const View&)>& consume) {
  std::optional<std::pair<Box, PinnedRing::Room>> previous;
  const auto hand_over = [&] {
    if (!previous) return;
    auto& [slab, room] = *previous;
    room.fence->wait();
    room.view.conj = from.conj;
    room.view.neg = from.neg;
    consume(slab, room.view);
  };
  for (const Box& slab : slabs(whole(from.size), kSlabBytes / from.dtype->size)) {
    PinnedRing::Room room = ring().take(slab.size, from.dtype, from.device);
    start_copy(room.view, from.part(slab));
    room.fence->mark(from.device);
    hand_over();
    previous.emplace(slab, std::move(room));
  }
  hand_over();
}

}  // namespace shardproof::detail
