#include "tensor/tensor_allocator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>

#include <memory>
#include <span>
#include <utility>

#include "tensor/aten_conversions.h"

namespace shardproof::detail {
namespace {

// Returns 0 for an impossible size, which LibTorch then refuses.
size_t bytes_of(const Shape& size, Dtype dtype) {
  return checked_bytes(size, dtype->size).value_or(0);
}

at::Tensor tensor_on(std::unique_ptr<HugePageArena::Block> block, const Shape& size,
                     at::ScalarType type) {
  const std::span<std::byte> bytes = block->bytes();
  c10::DataPtr owner(
      bytes.data(), block.release(),
      [](void* own) { delete static_cast<HugePageArena::Block*>(own); }, at::kCPU);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(c10::Storage::use_byte_size_t(), bytes.size(), std::move(owner),
                   c10::GetCPUAllocator(), true),
      c10::DispatchKeySet(c10::DispatchKey::CPU), c10::scalarTypeToTypeMeta(type));
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(size);
  return tensor;
}

}  // namespace

size_t TensorAllocator::room_for(const TensorSpec& spec) {
  if (!spec.device.is_host()) return 0;
  size_t room = 0;
  for (const ShardSpec& shard : spec.shards) {
    room += HugePageArena::room_for(bytes_of(shard.size, spec.dtype));
  }
  return room;
}

at::Tensor TensorAllocator::make(const Shape& size, Dtype dtype, DeviceId device) {
  const at::ScalarType type = to_scalar_type(dtype);
  if (!device.is_host()) return at::empty(size, at::TensorOptions(to_device(device)).dtype(type));
  if (auto block = pages_.take(bytes_of(size, dtype)))
    return tensor_on(std::move(block), size, type);
  return at::Tensor(at::detail::empty_cpu(size, type));
}

at::Tensor new_tensor(const Shape& size, Dtype dtype, DeviceId device) {
  TensorAllocator one(device.is_host() ? HugePageArena::room_for(bytes_of(size, dtype)) : 0);
  return one.make(size, dtype, device);
}

}  // namespace shardproof::detail
