// The stand-in device, a simulated GPU that lets the GPU code be tested on any machine. It is
// LibTorch's PrivateUse1 device, with a guard, an allocator and a few kernels that are registered
// when the program starts.
#pragma once

#include <ATen/core/Tensor.h>

namespace doubles {

constexpr c10::DeviceType kStandIn = c10::DeviceType::PrivateUse1;

// Returns the number of simulated GPUs: $STAND_IN_GPUS, or 4 if that is not set.
int gpu_count();

// Returns whether the process has a context on `gpu`. As in CUDA, using a GPU or making it the
// current one creates a context.
bool has_context(int gpu);

// Queues a kernel that causes a CUDA fault by touching an illegal address. As in CUDA, nothing
// shows until the kernel has run. From then on, synchronizing and querying a stream throw.
void launch_faulty_kernel(c10::Stream stream);

// Returns a CPU tensor over the bytes of `tensor`. For a device tensor, the result keeps those
// bytes alive. For a CPU tensor, it refers to the same memory and does not keep it alive.
at::Tensor host_alias(const at::Tensor& tensor);

}  // namespace doubles
