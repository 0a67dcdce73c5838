// The stand-in as LibTorch's PrivateUse1 device: guard, allocator and a few kernels, which are
// registered when the program starts.
#pragma once

#include <ATen/core/Tensor.h>

namespace doubles {

constexpr c10::DeviceType kStandIn = c10::DeviceType::PrivateUse1;

// From STAND_IN_GPUS; 4 by default.
int gpu_count();

// As in CUDA, using a GPU or making it the current one gives the process a context on it.
bool has_context(int gpu);

// Queues a kernel that touches an illegal address. As in CUDA, nothing shows until it has run; from
// then on, every wait or query throws.
void launch_faulty_kernel(c10::Stream stream);

// A CPU tensor over the bytes behind a device tensor, which it keeps alive. A CPU tensor's own
// memory, which it does not.
at::Tensor host_alias(const at::Tensor& tensor);

}  // namespace doubles
