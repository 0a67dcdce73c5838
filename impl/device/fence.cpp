#include "device/fence.h"

#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>

#include <algorithm>

namespace shardproof::detail {

struct Fence::StreamEvent {
  c10::Stream stream;
  c10::Event event;
};

Fence::Fence() = default;
Fence::Fence(Fence&&) noexcept = default;

Fence::~Fence() {
  try {
    wait();
  } catch (const std::exception&) {
    events_.clear();  // The device has failed, so it runs nothing more.
  }
}

// The device guards below matter on a thread whose current device is a different one. After
// recording or destroying an event, LibTorch switches back to that device in a way that makes a
// context on it.

void Fence::record(DeviceId device) {
  if (device.is_host()) return;
  const auto type = static_cast<c10::DeviceType>(device.type);
  const c10::DeviceGuard guard({type, device.index});
  const c10::Stream stream = c10::impl::VirtualGuardImpl(type).getStream(guard.current_device());
  auto entry = std::ranges::find(events_, stream, [](const auto& each) { return each->stream; });
  if (entry == events_.end()) {
    entry =
        events_.insert(entry, std::make_unique<StreamEvent>(StreamEvent{stream, c10::Event(type)}));
  }
  (*entry)->event.record(stream);
}

void Fence::wait() {
  while (!events_.empty()) {
    const c10::DeviceGuard guard(events_.back()->stream.device());
    events_.back()->event.synchronize();
    events_.pop_back();
  }
}

}  // namespace shardproof::detail
