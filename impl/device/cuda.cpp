// The only file that names CUDA or NCCL's backend. It reaches CUDA's runtime only through
// LibTorch's libraries, so the build links no part of a toolkit.
#include <ATen/Context.h>
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/Sleep.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <cstdlib>
#include <mutex>
#include <optional>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "device/built_in.h"

namespace shardproof::detail {
namespace {

// ProcessGroupNCCL's watchdog thread ends the process when a peer is lost. The only way to do
// without that thread is an environment variable that its constructor reads. This class sets that
// variable for its own lifetime.
class WithoutWatchdog {
 public:
  WithoutWatchdog() {
    if (const char* value = std::getenv(kVariable)) previous_ = value;
    setenv(kVariable, "1", 1);
  }
  WithoutWatchdog(const WithoutWatchdog&) = delete;
  ~WithoutWatchdog() { previous_ ? setenv(kVariable, previous_->c_str(), 1) : unsetenv(kVariable); }

 private:
  static constexpr const char* kVariable = "TORCH_NCCL_BLOCKING_WAIT";
  static inline std::mutex mutex_;

  std::scoped_lock<std::mutex> lock_{mutex_};
  std::optional<std::string> previous_;
};

// Sets up LibTorch's allocators, without making a CUDA context.
void initialise() {
  at::globalContext().lazyInitDevice(at::kCUDA);
}

c10::DeviceIndex index_of(int gpu) {
  return static_cast<c10::DeviceIndex>(gpu);
}

class Cuda final : public Accelerator {
 public:
  c10::DeviceType type() const override { return at::kCUDA; }
  bool is_stand_in() const override { return false; }
  int count() const override { return c10::cuda::device_count(); }

  Identity identify(int gpu) const override {
    const cudaDeviceProp& properties = *at::cuda::getDeviceProperties(index_of(gpu));
    Identity identity{properties.name, {}};
    for (const unsigned char byte : properties.uuid.bytes) {
      for (const int digit : {byte / 16, byte % 16}) identity.uuid += "0123456789abcdef"[digit];
    }
    return identity;
  }

  bool has_context(int gpu) const override { return c10::cuda::hasPrimaryContext(index_of(gpu)); }

  // LibTorch keeps freed blocks and hands them out again, so few requests reach the driver.
  std::shared_ptr<void> allocate_pinned(int64_t bytes) override {
    initialise();
    auto owner = std::make_shared<at::DataPtr>(at::getHostAllocator(at::kCUDA)->allocate(bytes));
    return {owner, owner->get()};
  }

  MemoryUse memory_use(int gpu) const override {
    initialise();
    const auto stats = c10::cuda::CUDACachingAllocator::getDeviceStats(index_of(gpu));
    constexpr auto kAllPools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    const auto& allocated = stats.allocated_bytes[kAllPools];
    const auto& reserved = stats.reserved_bytes[kAllPools];
    return {allocated.current, allocated.peak, reserved.current, reserved.peak};
  }

  void reset_peaks(int gpu) override {
    initialise();
    c10::cuda::CUDACachingAllocator::resetPeakStats(index_of(gpu));
  }

  void empty_cache() override {
    initialise();
    c10::cuda::CUDACachingAllocator::emptyCache();
    at::getHostAllocator(at::kCUDA)->empty_cache();
  }

  std::string allocator_name() const override { return c10::cuda::CUDACachingAllocator::name(); }

  void occupy(c10::Stream stream, std::chrono::milliseconds duration) override {
    constexpr int64_t kCyclesInAMillisecond = 1'500'000;
    const c10::StreamGuard guard(stream);
    at::cuda::sleep(duration.count() * kCyclesInAMillisecond);
  }

  std::string backend_version() const override { return "NCCL " + c10d::getNcclVersion(); }

  c10::intrusive_ptr<c10d::Backend> connect(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                            int size, int gpu,
                                            std::chrono::milliseconds timeout) override {
    initialise();
    const at::Device device(at::kCUDA, index_of(gpu));
    const c10::DeviceGuard guard(device);
    auto options = c10d::ProcessGroupNCCL::Options::create();
    options->timeout = timeout;
    c10::intrusive_ptr<c10d::Backend> backend;
    {
      const WithoutWatchdog setting;
      backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
    }
    // Connect now. If the first batch made the communicator, it would wait for ranks that have no
    // part in that batch.
    backend->setBoundDeviceId(device);
    backend->eagerConnectSingleDevice(device);
    return backend;
  }
};

}  // namespace

std::unique_ptr<Accelerator> make_built_in_accelerator() {
  return std::make_unique<Cuda>();
}

}  // namespace shardproof::detail
