#include "tests/doubles/stand_in.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstdlib>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "shardproof/accelerator.h"
#include "tests/doubles/device.h"
#include "tests/doubles/memory.h"
#include "tests/doubles/strict_backend.h"

namespace doubles {
namespace {

class StandIn final : public shardproof::Accelerator {
 public:
  c10::DeviceType type() const override { return kStandIn; }
  bool is_stand_in() const override { return true; }
  int count() const override { return gpu_count(); }
  Identity identify(int gpu) const override { return {"stand-in, not a GPU", std::to_string(gpu)}; }
  bool has_context(int gpu) const override { return doubles::has_context(gpu); }

  std::shared_ptr<void> allocate_pinned(int64_t bytes) override {
    return {doubles::allocate_pinned(bytes), release};
  }

  MemoryUse memory_use(int gpu) const override {
    const Usage usage = usage_of(gpu);
    return {usage.now, usage.peak, usage.reserved, usage.peak_reserved};
  }
  void reset_peaks(int gpu) override { reset_peak(gpu); }

  void empty_cache() override {
    c10::impl::VirtualGuardImpl(kStandIn).synchronizeDevice(0);
    doubles::empty_cache();
  }

  std::string allocator_name() const override {
    const char* name = std::getenv("STAND_IN_ALLOCATOR");
    return name == nullptr ? "native" : name;
  }

  // The duration is ignored: like all work on the stand-in, this stays queued until it is waited
  // for.
  void occupy(c10::Stream stream, std::chrono::milliseconds /*duration*/) override {
    enqueue(stream.id(), [] { return true; });
  }

  std::string backend_version() const override { return "a stand-in for NCCL, over Gloo"; }

  c10::intrusive_ptr<c10d::Backend> connect(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                            int size, int gpu,
                                            std::chrono::milliseconds timeout) override {
    return connect_strict_backend(store, rank, size, gpu, timeout);
  }
};

}  // namespace

void install_stand_in() {
  shardproof::set_accelerator(std::make_unique<StandIn>());
}

}  // namespace doubles
