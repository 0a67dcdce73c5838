#include "ranks/cpp/gpu_monitor.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "ranks/cpp/gpus.h"

namespace harness {
namespace {

using shardproof::accelerator;

// The longest that the side stream is kept busy. A queued kernel cannot be cancelled, so every step
// that asks for a busy stream costs the whole duration.
constexpr double kMaxBusySeconds = 4;

std::set<int> gpus_with_a_context() {
  std::set<int> gpus;
  for (int gpu = 0; accelerator() != nullptr && gpu < accelerator()->count(); ++gpu) {
    if (accelerator()->has_context(gpu)) gpus.insert(gpu);
  }
  return gpus;
}

}  // namespace

void GpuMonitor::start(const Json& request) {
  if (std::exchange(is_busy_, false)) side_stream_->synchronize();
  if (request.value("busy_stream", false)) {
    const at::Device gpu = device_named("cuda");
    if (!side_stream_) {
      side_stream_ = c10::impl::VirtualGuardImpl(gpu.type()).getStreamFromGlobalPool(gpu, true);
    }
    const double seconds = std::min(kMaxBusySeconds, request.at("timeout").get<double>() / 2);
    accelerator()->occupy(*side_stream_, std::chrono::milliseconds(std::lround(seconds * 1000)));
    is_busy_ = true;
  }
  measuring_ = request.value("measure_device", false);
  memory_before_.clear();
  for (const int gpu : measuring_ ? gpus_in_use() : std::set<int>()) {
    accelerator()->reset_peaks(gpu);
    memory_before_[gpu] = accelerator()->memory_use(gpu);
  }
  contexts_before_ = gpus_with_a_context();
}

void GpuMonitor::finish(Json& answer) {
  if (is_busy_) answer["waited_for_busy_stream"] = side_stream_->query();
  if (measuring_) {
    int64_t allocated = 0;
    int64_t reserved = 0;
    for (const int gpu : gpus_in_use()) {
      const auto now = accelerator()->memory_use(gpu);
      allocated += now.peak_allocated - memory_before_[gpu].allocated;
      reserved += now.peak_reserved - memory_before_[gpu].reserved;
    }
    answer["extra_device_bytes"] = allocated;
    answer["extra_reserved_device_bytes"] = reserved;
  }
  for (const int gpu : gpus_with_a_context()) {
    if (contexts_before_.contains(gpu) || gpus_in_use().contains(gpu)) continue;
    answer["raised"] = {{"type", "a stray context"},
                        {"message", "the call made a context on cuda:" + std::to_string(gpu) +
                                        ", which holds nothing of this rank's"},
                        {"category", "programming"}};
  }
}

void GpuMonitor::drain() const {
  for (const int number : gpus_in_use()) {
    const at::Device gpu(accelerator()->type(), static_cast<c10::DeviceIndex>(number));
    const c10::impl::VirtualGuardImpl streams(gpu.type());
    is_busy_ ? streams.getStream(gpu).synchronize() : streams.synchronizeDevice(gpu.index());
  }
}

}  // namespace harness
