// What the library and its rank programs need of a kind of GPU, beyond what LibTorch offers for
// every device. Streams and events are c10::Stream and c10::Event, which a device implements by
// registering its c10::impl::DeviceGuardImplInterface.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>
#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace shardproof {

// Thread-safe. Only `memory_use`, `reset_peaks`, `occupy` and `connect` may make a context, and
// only on the GPU that they are given.
class Accelerator {
 public:
  struct Identity {
    std::string name;  // The GPU's model name.
    std::string uuid;  // The same in every process that sees this GPU.
  };

  // The statistics of LibTorch's allocator, in bytes. Reserved memory includes what it has cached.
  struct MemoryUse {
    int64_t allocated = 0;
    int64_t peak_allocated = 0;
    int64_t reserved = 0;
    int64_t peak_reserved = 0;
  };

  virtual ~Accelerator() = default;

  virtual c10::DeviceType type() const = 0;

  // True for a test double, whose results say nothing about GPUs.
  virtual bool is_stand_in() const = 0;

  // The number of GPUs that this process sees; 0 without a driver.
  virtual int count() const = 0;
  virtual Identity identify(int gpu) const = 0;
  virtual bool has_context(int gpu) const = 0;

  // Allocates page-locked host memory. No copy may still be using it when the last owner lets go.
  virtual std::shared_ptr<void> allocate_pinned(int64_t bytes) = 0;

  virtual MemoryUse memory_use(int gpu) const = 0;
  virtual void reset_peaks(int gpu) = 0;

  // Gives back the device and pinned memory that LibTorch has cached. It may wait for the GPUs.
  virtual void empty_cache() {}

  // The `backend` of PYTORCH_CUDA_ALLOC_CONF.
  virtual std::string allocator_name() const { return "native"; }

  // Queues work that touches no memory and lasts roughly that long.
  virtual void occupy(c10::Stream stream, std::chrono::milliseconds duration) = 0;

  // The communication library and its version, such as "NCCL 2.28.9".
  virtual std::string backend_version() const = 0;

  // Called by all `size` ranks; returns once they are connected, however long that takes. The
  // backend reports failures through its works, and never ends the process.
  virtual c10::intrusive_ptr<c10d::Backend> connect(const c10::intrusive_ptr<c10d::Store>& store,
                                                    int rank, int size, int gpu,
                                                    std::chrono::milliseconds timeout) = 0;
};

// Returns the CUDA accelerator if the library was built with CUDA, and otherwise null.
Accelerator* accelerator();

// Replaces the accelerator for the rest of the process's life. Call this before any other function.
void set_accelerator(std::unique_ptr<Accelerator> replacement);

}  // namespace shardproof
