// Implements memory.h and aten_bridge.h.
#include "state/memory.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <utility>

#include "device/host_copies.h"
#include "shardproof/error.h"
#include "state/aten_bridge.h"
#include "state/new_tensors.h"

namespace shardproof::detail {
namespace {

static_assert(DeviceId::kCpu == static_cast<int8_t>(at::kCPU));
static_assert(DeviceId::kMeta == static_cast<int8_t>(at::kMeta));

constexpr int kScalarTypes = static_cast<int>(at::ScalarType::Undefined);
constexpr int kLargestElement = 16;

// Matched by name, since releases differ in the enumerators that they have.
const std::array<Dtype, kScalarTypes>& dtypes_by_scalar_type() {
  static const auto table = [] {
    std::array<Dtype, kScalarTypes> dtypes{};
    for (int type = 0; type < kScalarTypes; ++type) {
      for (const DtypeInfo& info : all_dtypes()) {
        if (info.aten_name == c10::toString(static_cast<at::ScalarType>(type)))
          dtypes[type] = &info;
      }
    }
    return dtypes;
  }();
  return table;
}

// The stored bytes as elements of a dtype that is no larger, along one more dimension if smaller.
View reinterpreted(View view, Dtype dtype) {
  const int parts = view.dtype->size / dtype->size;
  view.dtype = dtype;
  if (parts == 1) return view;
  for (int64_t& step : view.stride) step *= parts;
  view.size.push_back(parts);
  view.stride.push_back(1);
  return view;
}

// As integers, which every device can copy and fill, whatever the dtype.
at::Tensor borrow_bits(View view) {
  static const std::array integers = {dtype_named("uint8"), dtype_named("int16"),
                                      dtype_named("int32"), dtype_named("int64")};
  const auto width = static_cast<unsigned>(std::min<int>(view.dtype->size, sizeof(int64_t)));
  view.conj = view.neg = false;
  return borrow(reinterpreted(std::move(view), integers[std::countr_zero(width)]));
}

}  // namespace

DeviceId to_id(at::Device device) {
  if (device.is_cpu() || device.is_meta()) return {static_cast<int8_t>(device.type())};
  return {static_cast<int8_t>(device.type()), device.index()};
}

at::Device to_device(DeviceId id) {
  const at::Device device(static_cast<at::DeviceType>(id.type), id.index);
  if (device.has_index() || id.is_host() || id.is_meta()) return device;
  return c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

Dtype to_dtype(at::ScalarType type) {
  const int index = static_cast<uint8_t>(type);
  return index < kScalarTypes ? dtypes_by_scalar_type()[index] : nullptr;
}

at::ScalarType to_scalar_type(Dtype dtype) {
  for (int type = 0; type < kScalarTypes; ++type) {
    if (dtypes_by_scalar_type()[type] == dtype) return static_cast<at::ScalarType>(type);
  }
  throw Error(ErrorKind::unsupported, "this LibTorch has no dtype " + std::string(dtype->name));
}

View view_of(const at::Tensor& tensor) {
  return {tensor.is_meta() ? nullptr : static_cast<std::byte*>(tensor.data_ptr()),
          {tensor.sizes().begin(), tensor.sizes().end()},
          {tensor.strides().begin(), tensor.strides().end()},
          to_dtype(tensor.scalar_type()),
          to_id(tensor.device()),
          tensor.is_conj(),
          tensor.is_neg()};
}

at::Tensor borrow(const View& view) {
  const at::Device device = to_device(view.device);
  at::Tensor tensor = at::for_blob(view.data, view.size)
                          .strides(view.stride)
                          .options(at::TensorOptions(device).dtype(to_scalar_type(view.dtype)))
                          .target_device(device)
                          .make_tensor();
  if (view.conj && tensor.is_complex()) tensor._set_conj(true);
  if (view.neg) tensor._set_neg(true);
  return tensor;
}

Buffer allocate_buffer(int64_t bytes, DeviceId device) {
  auto tensor = std::make_shared<at::Tensor>(new_tensor({bytes}, byte_dtype(), device));
  return {tensor, static_cast<std::byte*>(tensor->data_ptr()), to_id(tensor->device())};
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
