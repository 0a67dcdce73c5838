// Manages the rank's GPUs, and translates between the protocol's device names and at::Device. The
// name "cuda" means whichever shardproof::Accelerator is installed, so tests with a stand-in device
// run all of this code. The state is global to the process.
#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <set>
#include <string>

#include "protocol/channel.h"
#include "shardproof/group.h"

namespace harness {

// Handles the GPU part of the `hello` request. Picks the rank's own GPU, if it has any, and adds
// `devices`, `own_gpu` and `gpu` to `answer`.
//
// If the run's device is "cuda", it also learns the other ranks' GPUs through `warden`, and
// configures NCCL for ranks that share one. Throws NotImplemented if any rank then lacks a usable
// GPU.
void set_up_gpus(const Json& hello, Channel& warden, Json& answer);

// Moves a little GPU data through the group; every member must call it. The first transfer loads
// kernels and allocates pinned buffers, and no step should pay for that in time or memory.
void warm_up(const shardproof::Group& group);

// Returns the device with that name in the protocol, where plain "cuda" is the rank's own GPU.
// Throws NotImplemented if there is no such GPU.
//
// The first time that any GPU is named, the rank's own GPU becomes current, on a stream other than
// the default one. That exposes code which ignores the caller's stream.
at::Device device_named(const std::string& name);

// Returns the device for a key of `map_location`, which names another rank's device or a whole
// device type. Unlike device_named, it does not require the device to exist or mark it as in use.
at::Device senders_device_named(const std::string& name);

// Returns the protocol's name for `device`.
std::string name_of(at::Device device);

// Returns the numbers of the rank's own GPU and of any other that a request has named. The set is
// empty until a request has named a GPU.
const std::set<int>& gpus_in_use();

// Returns a message if a CUDA fault, such as an illegal address, has made a GPU in use unusable for
// the rest of the process's life. CUDA reports such a fault at some later call, and at every call
// after that. This function does not wait for queued work.
std::optional<std::string> gpu_failure();

// Gives cached GPU memory back to the driver. LibTorch's allocators keep freed memory, which other
// processes on the same GPU then cannot use.
void release_cached_gpu_memory();

}  // namespace harness
