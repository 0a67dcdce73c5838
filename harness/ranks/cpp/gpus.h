// The rank's GPUs, under the protocol's names. "cuda" means the library's Accelerator, whichever
// that is, so a stand-in runs all of this code.
#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <set>
#include <string>

#include "protocol/channel.h"
#include "shardproof/group.h"

namespace harness {

// Picks the rank's own GPU, if it has any, and adds `devices`, `own_gpu` and `gpu` to the answer.
// With the device "cuda" it learns the other ranks' GPUs through its warden, prepares NCCL for
// those that share one, and throws NotImplemented if any of them has none that it can use.
void set_up_gpus(const Json& hello, Channel& warden, Json& answer);

// Moves a little GPU data through the group. The first transfer loads kernels and allocates pinned
// buffers, and no step should pay for that in time or memory.
void warm_up(const shardproof::Group& group);

// "cuda" is the rank's own GPU. The first mention of any GPU makes that one current, on a stream
// other than the default, so that code which ignores the caller's stream is caught.
at::Device device_named(const std::string& name);

// For a key of `map_location`: another rank's device, or a whole kind.
at::Device senders_device_named(const std::string& name);

std::string name_of(at::Device device);

// The rank's own, and any other that a request has named. Empty until one has.
const std::set<int>& gpus_in_use();

// Says so if a fault, such as an illegal address, has made one of those unusable for the rest of
// the process's life. CUDA reports it at some later call, and at every call after. Waits for
// nothing.
std::optional<std::string> gpu_failure();

// LibTorch's allocators keep freed memory, which other processes on the GPU then lack.
void release_cached_gpu_memory();

}  // namespace harness
