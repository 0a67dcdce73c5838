// Connects a group over Gloo or NCCL. The only file that names Gloo's backend.
#include <c10/core/DeviceGuard.h>

#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <sched.h>

#include <algorithm>
#include <functional>
#include <future>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "shardproof/accelerator.h"
#include "shardproof/group.h"
#include "transport/backend_error.h"
#include "transport/deadline.h"
#include "transport/nccl_setup.h"
#include "transport/peer_monitor.h"

namespace shardproof {
namespace {

int position_of(const std::string& function, int rank, const std::vector<int>& ranks) {
  const auto found = std::find(ranks.begin(), ranks.end(), rank);
  if (found == ranks.end()) {
    throw Error(ErrorKind::unsupported,
                function + ": rank " + std::to_string(rank) + " is not among options.ranks");
  }
  return static_cast<int>(found - ranks.begin());
}

// Creates Gloo's device on a thread with batch scheduling, which Gloo's I/O thread inherits.
//
// That I/O thread spins while another thread holds a connection's lock. Where cores are scarce, it
// preempts the lock's holder on waking, and every small message costs a time slice. Batch
// scheduling keeps its share of the CPU but stops the preemption.
auto create_device(const std::string& interface) {
  const auto create = [&] {
#ifdef SCHED_BATCH
    const sched_param no_priority = {};
    if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &no_priority);
#endif
    return interface.empty() ? c10d::ProcessGroupGloo::createDefaultDevice()
                             : c10d::ProcessGroupGloo::createDeviceForInterface(interface);
  };
  return std::async(std::launch::async, create).get();
}

c10::intrusive_ptr<c10d::Store> open_file_store(const std::string& function,
                                                const std::filesystem::path& file, int rank,
                                                const GroupOptions& options) {
  position_of(function, rank, options.ranks);
  try {
    auto store =
        c10::make_intrusive<c10d::FileStore>(file.string(), static_cast<int>(options.ranks.size()));
    store->setTimeout(options.timeout);
    return store;
  } catch (const std::exception& exception) {
    throw Error(ErrorKind::io,
                function + ": cannot use " + file.string() + ": " + detail::first_line(exception));
  }
}

// `connect` may go on after this has thrown, so it must own all that it uses.
void connect_within(std::chrono::milliseconds timeout, std::function<void()> connect) {
  if (detail::finishes_within(timeout, std::move(connect))) return;
  throw std::runtime_error("not every rank came before the timeout");
}

// Returns the GPU to use, with its index filled in.
at::Device gpu_for_nccl(at::Device wanted) {
  const auto refusal = [](const std::string& reason) {
    return Error(ErrorKind::unsupported, "Group::nccl: " + reason);
  };
  const Accelerator* gpus = accelerator();
  if (gpus == nullptr) throw refusal("this build of shardproof has no CUDA");
  if (gpus->count() == 0) throw refusal("this process sees no GPU");
  if (wanted.is_cpu()) wanted = at::Device(gpus->type());
  if (wanted.type() != gpus->type() || wanted.index() >= gpus->count()) {
    throw refusal("options.device is " + wanted.str() + ", which is not one of the " +
                  std::to_string(gpus->count()) + " GPUs that this process sees");
  }
  return wanted.has_index() ? wanted : c10::impl::VirtualGuardImpl(wanted.type()).getDevice();
}

}  // namespace

Group Group::gloo(const std::filesystem::path& meeting_file, int rank, GroupOptions options,
                  const std::string& interface) {
  const auto store = open_file_store("Group::gloo", meeting_file, rank, options);
  return gloo(store, rank, std::move(options), interface);
}

Group Group::gloo(const c10::intrusive_ptr<c10d::Store>& store, int rank, GroupOptions options,
                  const std::string& interface) {
  const int position = position_of("Group::gloo", rank, options.ranks);
  const auto backend = std::make_shared<c10::intrusive_ptr<c10d::Backend>>();
  try {
    auto settings = c10d::ProcessGroupGloo::Options::create(options.timeout);
    settings->devices.push_back(create_device(interface));
    // Gloo's own waits can last several times its timeout.
    connect_within(options.timeout, [=, size = static_cast<int>(options.ranks.size())] {
      *backend = c10::make_intrusive<c10d::ProcessGroupGloo>(store, position, size, settings);
    });
  } catch (const std::exception& exception) {
    throw detail::backend_error("connecting rank " + std::to_string(rank) + " on " +
                                    (interface.empty() ? "Gloo's default interface" : interface),
                                exception);
  }
  return Group(*backend, std::move(options));
}

Group Group::nccl(const std::filesystem::path& meeting_file, int rank, GroupOptions options,
                  const std::string& interface) {
  const auto store = open_file_store("Group::nccl", meeting_file, rank, options);
  return nccl(store, rank, std::move(options), interface);
}

Group Group::nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank, GroupOptions options,
                  const std::string& interface) {
  const int position = position_of("Group::nccl", rank, options.ranks);
  const int size = static_cast<int>(options.ranks.size());
  options.device = gpu_for_nccl(options.device);
  detail::check_allocator();
  const auto peer_monitor = std::make_shared<detail::PeerMonitor>(interface);
  const auto backend = std::make_shared<c10::intrusive_ptr<c10d::Backend>>();
  try {
    connect_within(options.timeout, [=] {
      const auto key_of = [](int each) {
        return "shardproof/peer_monitor/" + std::to_string(each);
      };
      store->set(key_of(position), peer_monitor->own_address());
      std::vector<std::string> addresses(size);
      for (int each = 0; each < size; ++each) addresses[each] = store->get_to_str(key_of(each));
      peer_monitor->set_addresses(addresses);
      *backend =
          accelerator()->connect(store, position, size, options.device.index(), options.timeout);
      detail::connect_all_pairs(**backend, options.device, options.timeout);
    });
  } catch (const std::exception& exception) {
    throw detail::backend_error("connecting rank " + std::to_string(rank) + " over NCCL",
                                exception);
  }
  return {*backend, std::move(options), peer_monitor};
}

}  // namespace shardproof
