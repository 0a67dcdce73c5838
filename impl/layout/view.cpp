#include "layout/view.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace shardproof::detail {
namespace {

// Copies `run` contiguous bytes in each iteration of the loops, of which the last is outermost.
// `kRun` is either 0 or equal to `run`, which lets the compiler inline a small memcpy.
template <size_t kRun>
void copy_runs(std::byte* to, const std::byte* from, std::span<const HostCopy::Loop> loops,
               size_t run) {
  const HostCopy::Loop loop = loops.back();
  for (int64_t i = 0; i < loop.count; ++i) {
    if (loops.size() == 1) {
      std::memcpy(to + i * loop.to_step, from + i * loop.from_step, kRun ? kRun : run);
    } else {
      copy_runs<kRun>(to + i * loop.to_step, from + i * loop.from_step,
                      loops.first(loops.size() - 1), run);
    }
  }
}

// Calls `change` with the address of each element.
template <class Change>
void for_each_element(std::byte* data, const View& view, size_t dim, const Change& change) {
  if (dim == view.size.size()) return change(data);
  for (int64_t i = 0; i < view.size[dim]; ++i) {
    for_each_element(data + i * view.stride[dim] * view.dtype->size, view, dim + 1, change);
  }
}

}  // namespace

int64_t View::extent() const {
  int64_t last = 0;
  for (size_t d = 0; d < size.size(); ++d) {
    if (size[d] == 0) return 0;
    last += (size[d] - 1) * stride[d];
  }
  return (last + 1) * dtype->size;
}

bool View::is_contiguous_bytes() const {
  if (conj || neg) return false;
  int64_t expected = 1;
  for (size_t d = size.size(); d-- > 0;) {
    if (size[d] != 1 && stride[d] != expected) return false;
    expected *= size[d];
  }
  return true;
}

bool View::may_overlap_itself() const {
  if (volume(size) == 0 || is_contiguous_bytes()) return false;
  std::vector<std::pair<int64_t, int64_t>> dims;
  for (size_t d = 0; d < size.size(); ++d) {
    if (size[d] > 1) dims.emplace_back(stride[d], size[d]);
  }
  std::sort(dims.begin(), dims.end());
  int64_t last = 0;
  for (const auto& [step, count] : dims) {
    if (step <= last) return true;
    last += (count - 1) * step;
  }
  return false;
}

View View::part(const Box& box) const {
  int64_t first = 0;
  for (size_t d = 0; d < size.size(); ++d) first += box.offset[d] * stride[d];
  return {data + first * dtype->size, box.size, stride, dtype, device, conj, neg};
}

bool View::is_same_as(const View& other) const {
  if (data != other.data || size != other.size || dtype != other.dtype) return false;
  for (size_t d = 0; d < size.size(); ++d) {
    if (size[d] > 1 && stride[d] != other.stride[d]) return false;
  }
  return device == other.device && conj == other.conj && neg == other.neg;
}

Shape row_major_strides(const Shape& size) {
  Shape stride(size.size());
  int64_t step = 1;
  for (size_t d = size.size(); d-- > 0;) {
    stride[d] = step;
    step *= std::max<int64_t>(size[d], 1);
  }
  return stride;
}

View row_major_view(void* data, Shape size, Dtype dtype, DeviceId device) {
  Shape stride = row_major_strides(size);
  return {static_cast<std::byte*>(data), std::move(size), std::move(stride), dtype, device};
}

// The loops are ordered by the destination's strides. Those that are contiguous on both sides are
// folded into the run.
HostCopy::HostCopy(const View& to, const View& from) {
  if (volume(to.size) == 0) return;
  run_ = to.dtype->size;
  for (size_t d = 0; d < to.size.size(); ++d) {
    if (to.size[d] > 1) loops_.push_back({to.size[d], to.stride[d] * run_, from.stride[d] * run_});
  }
  std::ranges::sort(loops_, {}, &Loop::to_step);
  while (!loops_.empty() && loops_[0].to_step == run_ && loops_[0].from_step == run_) {
    run_ *= loops_[0].count;
    loops_.erase(loops_.begin());
  }
}

void HostCopy::operator()(std::byte* to, const std::byte* from) const {
  if (loops_.empty()) {
    if (run_ > 0) std::memcpy(to, from, run_);
    return;
  }
  switch (run_) {
    case 1:
      return copy_runs<1>(to, from, loops_, run_);
    case 2:
      return copy_runs<2>(to, from, loops_, run_);
    case 4:
      return copy_runs<4>(to, from, loops_, run_);
    case 8:
      return copy_runs<8>(to, from, loops_, run_);
    case 16:
      return copy_runs<16>(to, from, loops_, run_);
    case 32:
      return copy_runs<32>(to, from, loops_, run_);
    case 64:
      return copy_runs<64>(to, from, loops_, run_);
    default:
      return copy_runs<0>(to, from, loops_, run_);
  }
}

void copy_on_host(const View& to, const View& from) {
  HostCopy(to, from)(to.data, from.data);
}

void copy_resolved_on_host(const View& to, const View& from) {
  View stored = from;
  stored.conj = stored.neg = false;
  copy_on_host(to, stored);
  const int size = to.dtype->size;
  const bool is_complex = to.dtype->name.find("complex") != std::string_view::npos;
  const bool is_float = to.dtype->name.find("float") != std::string_view::npos;
  if (!from.neg && !(from.conj && is_complex)) return;
  for_each_element(to.data, to, 0, [&](std::byte* element) {
    constexpr std::byte kSign{0x80};
    if (is_complex) {
      if (from.neg) element[size / 2 - 1] ^= kSign;
      if (from.neg != from.conj) element[size - 1] ^= kSign;
    } else if (is_float) {
      element[size - 1] ^= kSign;
    } else {
      uint64_t integer = 0;
      std::memcpy(&integer, element, size);
      integer = -integer;
      std::memcpy(element, &integer, size);
    }
  });
}

}  // namespace shardproof::detail
