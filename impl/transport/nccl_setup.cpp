#include "transport/nccl_setup.h"

#include <c10/core/DeviceGuard.h>

#include <stdexcept>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "shardproof/accelerator.h"
#include "shardproof/error.h"
#include "tensor/aten_conversions.h"
#include "tensor/tensor_allocator.h"
#include "transport/deadline.h"

namespace shardproof::detail {

// ProcessGroupNCCL hands each buffer to the allocator's recordStream, and the cudaMallocAsync
// allocator recognises only the first address of each allocation.
void check_allocator() {
  if (accelerator() == nullptr || accelerator()->allocator_name() != "cudaMallocAsync") return;
  throw Error(ErrorKind::unsupported,
              "a group over NCCL cannot work with the cudaMallocAsync allocator; remove "
              "backend:cudaMallocAsync from PYTORCH_CUDA_ALLOC_CONF or PYTORCH_ALLOC_CONF");
}

void connect_all_pairs(c10d::Backend& backend, c10::Device gpu, std::chrono::milliseconds timeout) {
  const c10::DeviceGuard guard(gpu);
  const int size = backend.getSize();
  std::vector<at::Tensor> sent = {new_tensor({1}, byte_dtype(), to_id(gpu))};
  std::vector<at::Tensor> received = {new_tensor({1}, byte_dtype(), to_id(gpu))};
  const auto start = std::chrono::steady_clock::now();
  const auto is_late = [&] {
    return std::chrono::floor<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start) >
           timeout;
  };
  for (int distance = 1; distance < size; ++distance) {
    backend.startCoalescing();
    backend.send(sent, (backend.getRank() + distance) % size, 0);
    backend.recv(received, (backend.getRank() + size - distance) % size, 0);
    const auto work = backend.endCoalescing();
    poll_until([&] { return work->isCompleted() || is_late(); });
    if (!work->isCompleted()) {
      backend.abort();
      throw std::runtime_error("not every rank came before the timeout");
    }
    work->wait();
  }
}

}  // namespace shardproof::detail
