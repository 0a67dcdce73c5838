// Strided windows onto memory that something else owns.
#pragma once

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

struct View {
  std::byte* data = nullptr;  // The first element. Only a host view's may be dereferenced.
  Shape size;
  Shape stride;  // In elements; never negative.
  Dtype dtype = byte_dtype();
  DeviceId device;
  bool conj = false;  // The value is the conjugate,
  bool neg = false;   // or the negative, of what is stored.

  int64_t bytes() const { return volume(size) * dtype->size; }

  // The distance in bytes from `data` to the end of the last element.
  int64_t extent() const;

  // Whether the `bytes()` at `data` are the values in row-major order.
  bool is_plain_run() const;

  // False only if no two indices share an address.
  bool may_overlap_itself() const;

  View part(const Box& box) const;

  // Whether both mean the same values at the same addresses.
  bool is_same_as(const View& other) const;
};

Shape row_major_strides(const Shape& size);

View row_major_view(void* data, Shape size, Dtype dtype, DeviceId device = {});

// Copies the stored bytes between host views of one size and dtype that share no memory.
void copy_on_host(const View& to, const View& from);

// The same, but resolves `conj` and `neg` of the source.
void copy_resolved_on_host(const View& to, const View& from);

}  // namespace shardproof::detail
