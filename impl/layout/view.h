// A tensor's memory described as plain data, so that code without LibTorch can plan copies and make
// them on the host.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>

#include "layout/box.h"
#include "layout/dtype.h"

namespace shardproof::detail {

// A c10::Device as plain numbers. The default is the CPU.
struct DeviceId {
  static constexpr int8_t kCpu = 0;
  static constexpr int8_t kMeta = 14;

  int8_t type = kCpu;
  int8_t index = -1;

  bool is_host() const { return type == kCpu; }
  bool is_meta() const { return type == kMeta; }
  bool operator==(const DeviceId&) const = default;
};

// A strided tensor that does not own its memory.
struct View {
  std::byte* data = nullptr;  // The first element. Only a host view's may be dereferenced.
  Shape size;
  Shape stride;  // In elements; never negative.
  Dtype dtype = byte_dtype();
  DeviceId device;
  bool conj = false;  // As in PyTorch, the values are the conjugates of what is stored.
  bool neg = false;   // Likewise, the values are the negatives of what is stored.

  int64_t bytes() const { return volume(size) * dtype->size; }

  // The distance in bytes from `data` to the end of the last element.
  int64_t extent() const;

  // Whether the `bytes()` bytes at `data` are exactly the values in row-major order: the view is
  // contiguous, and neither `conj` nor `neg`.
  bool is_contiguous_bytes() const;

  // Returns false only if no two indices share an address. It may be true for exotic strides that
  // do not in fact overlap.
  bool may_overlap_itself() const;

  // The view of a box that lies inside this one.
  View part(const Box& box) const;

  // Whether both mean the same values at the same addresses.
  bool is_same_as(const View& other) const;
};

Shape row_major_strides(const Shape& size);

View row_major_view(void* data, Shape size, Dtype dtype, DeviceId device = {});

// Copies the stored bytes between host views of one size and dtype that share no memory.
void copy_on_host(const View& to, const View& from);

// The same copy, worked out once for any views with those sizes and strides.
class HostCopy {
 public:
  // One of its nested loops. Steps are in bytes.
  struct Loop {
    int64_t count;
    int64_t to_step;
    int64_t from_step;
  };

  HostCopy() = default;
  HostCopy(const View& to, const View& from);

  void operator()(std::byte* to, const std::byte* from) const;

 private:
  int64_t run_ = 0;                     // The size of each memcpy.
  absl::InlinedVector<Loop, 4> loops_;  // The innermost first.
};

// Like copy_on_host, but applies the source's `conj` and `neg` to the copied values.
void copy_resolved_on_host(const View& to, const View& from);

}  // namespace shardproof::detail
