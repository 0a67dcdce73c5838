// Allocating, copying and adding on any device. The header is free of LibTorch, so that the code
// which moves data can be too.
#pragma once

#include <cstdint>
#include <memory>

#include "layout/view.h"

namespace shardproof::detail {

// Uninitialised memory, aligned for every dtype. Copies share it.
struct Buffer {
  std::shared_ptr<void> owner;
  std::byte* data = nullptr;
  DeviceId device;  // With its index, even if it was asked for without.
};

Buffer allocate_buffer(int64_t bytes, DeviceId device = {});

// Host memory that `device` can copy to and from while the host goes on. Ordinary memory, with
// which such copies merely block, if the library has no Accelerator for that device.
Buffer allocate_pinned(int64_t bytes, DeviceId device);

// The functions below take views of one size that share no memory, on any devices. What they write
// to the host is there when they return, and they have finished reading from the host. On a device
// they are ordered by the calling thread's current stream.

// Resolves `conj` and `neg` of the source, and converts dtypes as Tensor.copy_ does.
void copy_values(const View& to, const View& from);

// Queues a copy of the stored bytes on the device's current stream, and returns. The views have one
// dtype. One is on a device; the other too, or else is a plain run of pinned memory, which is in
// use until the stream gets there (device/streams.h).
void start_copy(const View& to, const View& from);

// `to += from`, in their dtype, which must have a `summed_as`.
void add_values(const View& to, const View& from);

void zero_values(const View& to);

// Whether copy_values can convert between the two.
bool can_convert(Dtype from, Dtype to);

}  // namespace shardproof::detail
