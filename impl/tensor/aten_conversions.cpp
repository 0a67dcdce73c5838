#include "tensor/aten_conversions.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <array>
#include <string>

#include "shardproof/error.h"

namespace shardproof::detail {
namespace {

static_assert(DeviceId::kCpu == static_cast<int8_t>(at::kCPU));
static_assert(DeviceId::kMeta == static_cast<int8_t>(at::kMeta));

constexpr int kScalarTypes = static_cast<int>(at::ScalarType::Undefined);

// Dtypes are matched by name, since LibTorch's releases differ in the enumerators that they have.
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

}  // namespace shardproof::detail
