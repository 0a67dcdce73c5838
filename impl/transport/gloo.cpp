// Connects a group over Gloo. The only file that names Gloo's backend.
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <sched.h>

#include <algorithm>
#include <future>
#include <utility>

#include "shardproof/group.h"
#include "transport/backend_error.h"

namespace shardproof {
namespace {

int position_of(int rank, const std::vector<int>& ranks) {
  const auto found = std::find(ranks.begin(), ranks.end(), rank);
  if (found == ranks.end()) {
    throw Error(ErrorKind::unsupported,
                "Group::gloo: rank " + std::to_string(rank) + " is not among options.ranks");
  }
  return static_cast<int>(found - ranks.begin());
}

// Gloo's I/O thread spins while another thread holds a connection's lock. Where cores are scarce it
// preempts that very thread on waking, and every small message costs a time slice. Batch
// scheduling, which it inherits from the thread that makes the device, keeps its share but stops
// the preemption.
auto create_device(const std::string& interface) {
  const auto create = [&] {
#ifdef SCHED_BATCH
    const sched_param no_priority = {};
    if (sched_getscheduler(0) == SCHED_OTHER) sched_setscheduler(0, SCHED_BATCH, &no_priority);
#endif
    return c10d::ProcessGroupGloo::createDeviceForInterface(interface);
  };
  return std::async(std::launch::async, create).get();
}

}  // namespace

Group Group::gloo(const std::filesystem::path& meeting_file, int rank, GroupOptions options,
                  const std::string& interface) {
  position_of(rank, options.ranks);
  c10::intrusive_ptr<c10d::Store> store;
  try {
    store = c10::make_intrusive<c10d::FileStore>(meeting_file.string(),
                                                 static_cast<int>(options.ranks.size()));
  } catch (const std::exception& exception) {
    throw Error(ErrorKind::io, "Group::gloo: cannot use " + meeting_file.string() + ": " +
                                   detail::first_line(exception));
  }
  store->setTimeout(options.timeout);
  return gloo(store, rank, std::move(options), interface);
}

Group Group::gloo(const c10::intrusive_ptr<c10d::Store>& store, int rank, GroupOptions options,
                  const std::string& interface) {
  const int position = position_of(rank, options.ranks);
  c10::intrusive_ptr<c10d::Backend> backend;
  try {
    auto settings = c10d::ProcessGroupGloo::Options::create(options.timeout);
    settings->devices.push_back(create_device(interface));
    backend = c10::make_intrusive<c10d::ProcessGroupGloo>(
        store, position, static_cast<int>(options.ranks.size()), settings);
  } catch (const std::exception& exception) {
    throw detail::backend_error("connecting rank " + std::to_string(rank) + " on " + interface,
                                exception);
  }
  return Group(backend, std::move(options));
}

}  // namespace shardproof
