// The ranks that take part in an operation, and the backend that connects them.
#pragma once

#include <c10/core/Device.h>
#include <c10/util/intrusive_ptr.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace c10d {
class Backend;
class Store;
class Work;
}  // namespace c10d

namespace shardproof {

class Pending;
class Transport;
namespace detail {
class PeerMonitor;
}

struct GroupOptions {
  // The global rank of each of the backend's ranks. Operations take, and messages show, global
  // ranks. If empty, they are 0, 1, 2 and so on.
  std::vector<int> ranks;

  // Where the backend wants its buffers: the CPU for Gloo, the rank's GPU for NCCL. Data that
  // lives elsewhere is staged through bounded buffers on this device. A group on a GPU allocates
  // them (24 MiB) when it is made.
  c10::Device device = c10::kCPU;

  // How long any one wait for a peer may take before the operation fails with `timeout`.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
};

// Copies refer to the same group. It runs one operation at a time, and every rank that takes part
// must call them in the same order. After `peer_lost` or `timeout` the group cannot be used again,
// and a new one is needed.
class Group {
 public:
  // An NCCL backend must be connected already (eagerConnectSingleDevice), and every two of its
  // ranks should have exchanged a message: a peer that is lost at their first one may hang this
  // rank. Unless the backend was made under TORCH_NCCL_BLOCKING_WAIT=1, its watchdog may end the
  // process when a peer is lost.
  explicit Group(const c10::intrusive_ptr<c10d::Backend>& backend, GroupOptions options = {});

  // Connects the `options.ranks` (required) over Gloo on that network interface, as global rank
  // `rank`. They meet through a file that all of them can reach and no other group has used. An
  // empty interface leaves the choice to Gloo. Tensors on a GPU travel through pinned host memory.
  static Group gloo(const std::filesystem::path& meeting_file, int rank, GroupOptions options,
                    const std::string& interface = "lo");

  // The same, meeting through a store whose keys no other group uses.
  static Group gloo(const c10::intrusive_ptr<c10d::Store>& store, int rank, GroupOptions options,
                    const std::string& interface = "lo");

  // Connects the `options.ranks` over NCCL, on the GPU `options.device` or, if that names none, the
  // thread's current one. Every two ranks are connected when it returns. Throws Error (unsupported)
  // without CUDA or a GPU, and under the cudaMallocAsync allocator. It sets an environment variable
  // for a moment, so no other thread may be reading the environment.
  //
  // NCCL picks its own network (NCCL_SOCKET_IFNAME). `interface` is used only to learn that a peer
  // has died; if the ranks cannot reach each other over it, a death shows as a timeout. An empty
  // `interface` means the first one that is not loopback.
  static Group nccl(const std::filesystem::path& meeting_file, int rank, GroupOptions options,
                    const std::string& interface = "lo");
  static Group nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, GroupOptions options,
                    const std::string& interface = "lo");

  int rank() const;  // This process's global rank.
  const std::vector<int>& ranks() const;
  c10d::Backend& backend() const;
  void set_timeout(std::chrono::milliseconds timeout);

  Transport& transport() const { return *transport_; }  // For the library's own use.

 private:
  Group(const c10::intrusive_ptr<c10d::Backend>& backend, GroupOptions options,
        std::shared_ptr<detail::PeerMonitor> peer_monitor);

  std::shared_ptr<Transport> transport_;
};

// Returns a value for the `pending` field of a tensor that this collective is still writing.
std::shared_ptr<Pending> pending_on(const c10::intrusive_ptr<c10d::Work>& work);

}  // namespace shardproof
