#include "tests/doubles/device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "tests/doubles/memory.h"
#include "tests/doubles/violation.h"

namespace doubles {
namespace {

std::array<std::atomic<bool>, kMaxGpus> contexts;

std::atomic<bool> has_faulted = false;

void throw_if_cuda_fault() {
  TORCH_CHECK(!has_faulted, "CUDA error: an illegal memory access was encountered");
}

// Returns how many bytes a process may allocate on each GPU: $STAND_IN_MEMORY, or 80 GiB.
int64_t capacity() {
  static const char* const setting = std::getenv("STAND_IN_MEMORY");
  return setting == nullptr ? int64_t{80} << 30 : std::stoll(setting);
}

int use_gpu(c10::Device device) {
  const int gpu = device.has_index() ? device.index() : current_gpu();
  TORCH_CHECK(gpu < gpu_count(), "there is no stand-in GPU ", gpu);
  contexts.at(gpu) = true;
  return gpu;
}

c10::Device device_numbered(int gpu) {
  return {kStandIn, static_cast<c10::DeviceIndex>(gpu)};
}

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kStandIn; }
  c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(gpu_count());
  }

  c10::Device getDevice() const override { return device_numbered(current_gpu()); }
  void setDevice(c10::Device device) const override { current_gpu() = use_gpu(device); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return device_numbered(std::exchange(current_gpu(), use_gpu(device)));
  }
  // A device guard restores the previous device through this function, which creates no context.
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_gpu() = static_cast<uint8_t>(device.index());
  }

  c10::Stream getStream(c10::Device device) const override {
    const int gpu = device.has_index() ? device.index() : current_gpu();
    return c10::Stream(c10::Stream::UNSAFE, device_numbered(gpu), current_stream(gpu));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::UNSAFE, device, device.index());
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*high_priority*/) const override {
    return c10::Stream(c10::Stream::UNSAFE, device_numbered(use_gpu(device)), new_stream());
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const StreamId before = std::exchange(current_stream(stream.device_index()), stream.id());
    return c10::Stream(c10::Stream::UNSAFE, stream.device(), before);
  }
  bool queryStream(const c10::Stream& stream) const override {
    const bool is_done = query(mark_of(stream.id()));
    throw_if_cuda_fault();
    return is_done;
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    synchronize(mark_of(stream.id()));
    throw_if_cuda_fault();
  }
  void synchronizeDevice(c10::DeviceIndex /*gpu*/) const override {
    synchronize_all();
    throw_if_cuda_fault();
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    record_stream(data.get(), stream.id());
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex gpu,
              c10::EventFlag /*flag*/) const override {
    TORCH_CHECK(gpu == -1 || gpu == stream.device_index(), "an event cannot change its GPU");
    // CUDA's guard ends by setting the current device again, which creates a context on it.
    use_gpu(getDevice());
    if (*event == nullptr) *event = new Mark;
    *static_cast<Mark*>(*event) = mark_of(stream.id());
  }
  void destroyEvent(void* event, c10::DeviceIndex /*gpu*/) const noexcept override {
    if (event != nullptr) contexts[current_gpu()] = true;
    delete static_cast<Mark*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) block_on(stream.id(), *static_cast<Mark*>(event));
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || query(*static_cast<Mark*>(event));
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) synchronize(*static_cast<Mark*>(event));
    throw_if_cuda_fault();
  }
};

class Allocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const int gpu = use_gpu(kStandIn);
    if (bytes == 0) return {nullptr, device_numbered(gpu)};
    TORCH_CHECK_WITH(OutOfMemoryError,
                     usage_of(gpu).now + static_cast<int64_t>(bytes) <= capacity(),
                     "CUDA out of memory. Tried to allocate ", bytes, " bytes");
    void* address = allocate_on_gpu(gpu, static_cast<int64_t>(bytes));
    return {address, address, release, device_numbered(gpu)};
  }
  void copy_data(void* /*to*/, const void* /*from*/, size_t /*bytes*/) const override {
    violation("the stand-in has no copy-on-write storage");
  }
};

Allocator allocator;

at::Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                 std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                 std::optional<bool> /*pinned*/, std::optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(device.value());
  return at::detail::empty_generic(size, &allocator,
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                         std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                         std::optional<at::Device> device, std::optional<bool> /*pinned*/) {
  const c10::DeviceGuard guard(device.value());
  return at::detail::empty_strided_generic(size, stride, &allocator,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

StreamId stream_for(const at::Tensor& tensor) {
  return current_stream(use_gpu(tensor.device()));
}

// Queues `kernel` on `stream`. When it runs, it is called with host aliases of `to` and `from`.
template <class Kernel>
Mark launch(StreamId stream, const at::Tensor& to, const at::Tensor& from, const Kernel& kernel) {
  if (to.numel() == 0) return mark_of(stream);
  Mark mark = enqueue(stream, [kernel, target = host_alias(to), source = host_alias(from)] {
    kernel(target, source);
    return true;
  });
  note_use(to.const_data_ptr(), mark);
  note_use(from.const_data_ptr(), mark);
  return mark;
}

at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  const auto kernel = [](const at::Tensor& target, const at::Tensor& source) {
    target.copy_(source);
  };
  if (to.is_cpu() || from.is_cpu()) {
    const at::Tensor& on_host = to.is_cpu() ? to : from;
    if (non_blocking && to.numel() > 0 && !is_pinned(on_host.const_data_ptr())) {
      violation("a copy cannot overlap with the host unless its host memory is pinned");
    }
    const Mark mark = launch(stream_for(to.is_cpu() ? from : to), to, from, kernel);
    if (!non_blocking) synchronize(mark);
    throw_if_cuda_fault();
  } else if (to.device() == from.device()) {
    launch(stream_for(to), to, from, kernel);
  } else {
    block_on(stream_for(from), mark_of(stream_for(to)));
    block_on(stream_for(to), launch(stream_for(from), to, from, kernel));
  }
  return to;
}

at::Tensor& add(at::Tensor& sum, const at::Tensor& term, const at::Scalar& factor) {
  TORCH_CHECK(sum.device() == term.device(), "cannot add a tensor on ", term.device(),
              " to one on ", sum.device());
  launch(stream_for(sum), sum, term, [factor](const at::Tensor& target, const at::Tensor& source) {
    target.add_(source, factor);
  });
  return sum;
}

at::Tensor& fill(at::Tensor& tensor, const at::Scalar& value) {
  launch(stream_for(tensor), tensor, tensor,
         [value](const at::Tensor& target, const at::Tensor&) { target.fill_(value); });
  return tensor;
}

at::Tensor& zero(at::Tensor& tensor) {
  return fill(tensor, 0);
}

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  c10::SetAllocator(kStandIn, &allocator);
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("copy_", copy);
  library.impl("add_.Tensor", add);
  library.impl("fill_.Scalar", fill);
  library.impl("zero_", zero);
}

}  // namespace

int gpu_count() {
  static const char* const setting = std::getenv("STAND_IN_GPUS");
  static const int count = setting == nullptr ? 4 : std::clamp(std::stoi(setting), 0, kMaxGpus);
  return count;
}

bool has_context(int gpu) {
  return contexts.at(gpu);
}

void launch_faulty_kernel(c10::Stream stream) {
  enqueue(stream.id(), [] { return has_faulted = true; });
}

at::Tensor host_alias(const at::Tensor& tensor) {
  void* address = tensor.data_ptr();
  std::shared_ptr<std::byte> bytes;
  if (!tensor.is_cpu()) {
    const size_t extent =
        at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
    bytes = backing_bytes(address, static_cast<int64_t>(extent), tensor.device().index());
    address = bytes.get();
  }
  at::Tensor alias = at::from_blob(
      address, tensor.sizes(), tensor.strides(), [bytes](void*) {}, tensor.scalar_type());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

}  // namespace doubles
