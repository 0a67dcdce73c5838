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

// Pinned memory that is handed out in a circle. Before a part is reused, the ring waits for the
// copies that used it last.
class PinnedRing {
 public:
  struct Reservation {
    View view;
    Fence* fence;  // The caller must record this after it queues the copy that uses the view.
  };

  // Returns a row-major view of at most kSlabBytes. The next call never returns the same memory, so
  // two views can be in use at once.
  Reservation take(const Shape& size, Dtype dtype, DeviceId device) {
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
    const PinnedRing::Reservation pinned = ring().take(slab.size, to.dtype, to.device);
    copy_values(pinned.view, from.part(slab));
    start_copy(to.part(slab), pinned.view);
    pinned.fence->record(to.device);
  }
}

void download(const View& from, const std::function<void(const Box&, const View&)>& consume) {
  std::optional<std::pair<Box, PinnedRing::Reservation>> previous;
  const auto hand_over = [&] {
    if (!previous) return;
    auto& [slab, pinned] = *previous;
    pinned.fence->wait();
    pinned.view.conj = from.conj;
    pinned.view.neg = from.neg;
    consume(slab, pinned.view);
  };
  for (const Box& slab : slabs(whole(from.size), kSlabBytes / from.dtype->size)) {
    PinnedRing::Reservation pinned = ring().take(slab.size, from.dtype, from.device);
    start_copy(pinned.view, from.part(slab));
    pinned.fence->record(from.device);
    hand_over();
    previous.emplace(slab, std::move(pinned));
  }
  hand_over();
}

}  // namespace shardproof::detail
