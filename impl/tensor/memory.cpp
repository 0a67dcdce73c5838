#include "tensor/memory.h"

#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "shardproof/accelerator.h"
#include "tensor/aten_conversions.h"
#include "tensor/device_copies.h"
#include "tensor/tensor_allocator.h"

namespace shardproof::detail {
namespace {

constexpr int kLargestElement = 16;

// Views the same bytes as elements of `dtype`, which must be no larger. If it is smaller, the view
// gets an extra last dimension.
View reinterpreted(View view, Dtype dtype) {
  const int parts = view.dtype->size / dtype->size;
  view.dtype = dtype;
  if (parts == 1) return view;
  for (int64_t& step : view.stride) step *= parts;
  view.size.push_back(parts);
  view.stride.push_back(1);
  return view;
}

// Returns a tensor of integers over the view's bytes. Every device can copy and fill integers,
// which is not true of every dtype.
at::Tensor borrow_bits(View view) {
  static const std::array integers = {dtype_named("uint8"), dtype_named("int16"),
                                      dtype_named("int32"), dtype_named("int64")};
  const auto width = static_cast<unsigned>(std::min<int>(view.dtype->size, sizeof(int64_t)));
  view.conj = view.neg = false;
  return borrow(reinterpreted(std::move(view), integers[std::countr_zero(width)]));
}

}  // namespace

Buffer allocate_buffer(int64_t bytes, DeviceId device) {
  auto tensor = std::make_shared<at::Tensor>(new_tensor({bytes}, byte_dtype(), device));
  return {tensor, static_cast<std::byte*>(tensor->data_ptr()), to_id(tensor->device())};
}

Buffer allocate_pinned(int64_t bytes, DeviceId device) {
  Accelerator* gpus = accelerator();
  if (gpus == nullptr || static_cast<int8_t>(gpus->type()) != device.type) {
    return allocate_buffer(bytes);
  }
  const c10::DeviceGuard guard({gpus->type(), device.index});
  const std::shared_ptr<void> memory = gpus->allocate_pinned(bytes);
  return {memory, static_cast<std::byte*>(memory.get()), {}};
}

void copy_values(const View& to, const View& from) {
  if (volume(to.size) == 0 || to.device.is_meta()) return;
  if (from.device.is_host() && !to.device.is_host()) {
    upload(to, from);
  } else if (to.device.is_host() && !from.device.is_host()) {
    download(from, [&](const Box& slab, const View& copy) { copy_values(to.part(slab), copy); });
  } else if (to.dtype != from.dtype || from.conj || from.neg) {
    borrow(to).copy_(borrow(from));
  } else if (to.device.is_host()) {
    copy_on_host(to, from);
  } else {
    start_copy(to, from);
  }
}

void copy_values(const ViewList& to, const ViewList& from) {
  for (size_t i = 0; i < to.size(); ++i) {
    const ViewList::Form& target = to.form(i);
    const ViewList::Form& source = from.form(i);
    if (!target.is_plain_on_host() || !source.is_plain_on_host() ||
        target.view.dtype != source.view.dtype) {
      copy_values(to[i], from[i]);
    } else if (target.bytes > 0) {
      to.prefetch(i + 1);
      from.prefetch(i + 1);
      std::memcpy(to.data(i), from.data(i), target.bytes);
    }
  }
}

void start_copy(const View& to, const View& from) {
  borrow_bits(to).copy_(borrow_bits(from), /*non_blocking=*/true);
}

void add_values(const View& to, const View& from) {
  const Dtype as = dtype_named(to.dtype->summed_as);
  constexpr int64_t kSlabElements = 1 << 18;
  for (const Box& slab : slabs(whole(to.size), kSlabElements)) {
    const View sum = to.part(slab);
    View term = from.part(slab);
    at::Tensor staged;
    if (term.device != to.device || term.conj || term.neg) {
      staged = new_tensor(slab.size, to.dtype, to.device);
      copy_values(view_of(staged), term);
      term = view_of(staged);
    }
    if (as->size <= to.dtype->size) {
      borrow(reinterpreted(sum, as)).add_(borrow(reinterpreted(term, as)));
    } else {
      const at::ScalarType wide = to_scalar_type(as);
      borrow(sum).copy_(borrow(sum).to(wide).add_(borrow(term).to(wide)));
    }
  }
}

void zero_values(const View& to) {
  if (!to.device.is_host()) {
    borrow_bits(to).zero_();
    return;
  }
  std::byte zero[kLargestElement] = {};
  copy_on_host(to, {zero, to.size, Shape(to.size.size(), 0), to.dtype});
}

bool can_convert(Dtype from, Dtype to) {
  alignas(kLargestElement) std::byte elements[2][kLargestElement] = {};
  try {
    copy_values(row_major_view(elements[0], {1}, to), row_major_view(elements[1], {1}, from));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace shardproof::detail
