#include "device/fence.h"

#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>

#include <algorithm>

namespace shardproof::detail {

struct Fence::Point {
  c10::Stream stream;
  c10::Event event;
};

Fence::Fence() = default;
Fence::Fence(Fence&&) noexcept = default;

Fence::~Fence() {
  try {
    wait();
  } catch (const std::exception&) {
    points_.clear();  // The device has failed, so it runs nothing more.
  }
}

// The guards below matter on a thread whose current device is another. After recording or
// destroying an event, LibTorch returns to that device in a way that makes a context on it.

void Fence::mark(DeviceId device) {
  if (device.is_host()) return;
  const auto type = static_cast<c10::DeviceType>(device.type);
  const c10::DeviceGuard guard({type, device.index});
  const c10::Stream stream = c10::impl::VirtualGuardImpl(type).getStream(guard.current_device());
  auto point = std::ranges::find(points_, stream, [](const auto& each) { return each->stream; });
  if (point == points_.end()) {
    point = points_.insert(point, std::make_unique<Point>(Point{stream, c10::Event(type)}));
  }
  (*point)->event.record(stream);
}

void Fence::wait() {
  while (!points_.empty()) {
    const c10::DeviceGuard guard(points_.back()->stream.device());
    points_.back()->event.synchronize();
    points_.pop_back();
  }
}

}  // namespace shardproof::detail
