// Allocates, copies and adds memory on any device. This header is free of LibTorch, so that the
// code which moves data can be too.
#pragma once

#include <cstdint>
#include <memory>

#include "layout/view_list.h"

namespace shardproof::detail {

// Uninitialised memory, aligned for every dtype. Copies share it.
struct Buffer {
  std::shared_ptr<void> owner;
  std::byte* data = nullptr;
  DeviceId device;  // It has an index, even if the device was requested without one.
};

Buffer allocate_buffer(int64_t bytes, DeviceId device = {});

// Allocates host memory that `device` can copy to and from asynchronously. If the library has no
// Accelerator for that device, the memory is pageable, and such copies simply block.
Buffer allocate_pinned(int64_t bytes, DeviceId device);

// The functions below take views of the same size that share no memory, on any devices. Unless one
// says otherwise, it has finished reading and writing host memory when it returns. Its work on a
// device is queued on the calling thread's current stream.

// Copies the values. It resolves the source's `conj` and `neg`, and converts dtypes as Tensor.copy_
// does.
void copy_values(const View& to, const View& from);

// Copies each view of `from` to the view of `to` at the same position.
void copy_values(const ViewList& to, const ViewList& from);

// Queues a copy of the stored bytes on the device's current stream, and returns at once. The views
// must have the same dtype, and one must be on a device. If the other is on the host, it must be
// contiguous pinned memory, and stays in use until the copy is done; a Fence can wait for that.
void start_copy(const View& to, const View& from);

// Computes `to += from` in their dtype, which must have a `summed_as`.
void add_values(const View& to, const View& from);

void zero_values(const View& to);

// Whether copy_values can convert between the two.
bool can_convert(Dtype from, Dtype to);

}  // namespace shardproof::detail
