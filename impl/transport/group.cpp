// Implements Group, and Transport on top of a c10d::Backend.
#include "shardproof/group.h"

#include <c10/core/DeviceGuard.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <deque>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "shardproof/state.h"
#include "tensor/aten_conversions.h"
#include "tensor/memory.h"
#include "tensor/tensor_allocator.h"
#include "transport/backend_error.h"
#include "transport/deadline.h"
#include "transport/exchange.h"
#include "transport/nccl_setup.h"
#include "transport/peer_monitor.h"
#include "transport/transport.h"

namespace shardproof {
namespace {

using std::chrono::milliseconds;

// To c10d, a timeout of zero means none.
constexpr milliseconds kShortestWait{1};
constexpr milliseconds kMaxShutdownTime{10'000};

void wait_for(c10d::Work& work, milliseconds timeout) {
  if (!work.wait(std::max(timeout, kShortestWait))) throw std::runtime_error("it was aborted");
}

class BackendTransport final : public Transport {
 public:
  BackendTransport(c10::intrusive_ptr<c10d::Backend> backend, at::Device buffers,
                   std::shared_ptr<detail::PeerMonitor> peer_monitor)
      : backend_(std::move(backend)), peer_monitor_(std::move(peer_monitor)) {
    device = detail::allocate_buffer(1, detail::to_id(buffers)).device;
    if (device.is_host() || backend_->getSize() == 1) return;
    staging = detail::allocate_buffer(detail::Exchange::most_staging_bytes(), device);
    watchdog_.emplace([this] { abort(); },
                      [this](int peer) { return peer_monitor_ && peer_monitor_->is_gone(peer); });
  }

  // Shuts an NCCL backend down in good order. Its own destructor aborts, which may lose a last
  // message that is still on its way.
  ~BackendTransport() override {
    watchdog_.reset();
    if (device.is_host() || failure_ || backend_.use_count() > 1) return;
    attempt([&] {
      detail::finishes_within(std::min(timeout, kMaxShutdownTime),
                              [backend = backend_, gpu = detail::to_device(device)] {
                                const c10::DeviceGuard guard(gpu);
                                backend->shutdown();
                              });
    });
  }

  c10d::Backend& backend() const { return *backend_; }

  void post(const std::vector<Transfer>& batch) override {
    if (failure_) throw Error(*failure_);
    const c10::DeviceGuard guard(detail::to_device(device));
    PostedBatch& started = in_flight_.emplace_back();
    for (const Transfer& transfer : batch) started.peers.push_back(transfer.peer);
    if (watchdog_) arm_watchdog();
    const bool coalesce = backend_->supportsCoalescing();
    bool is_open = false;
    int peer = position;
    try {
      if (coalesce) backend_->startCoalescing();
      is_open = coalesce;
      for (const Transfer& transfer : batch) {
        peer = transfer.peer;
        std::vector<at::Tensor> tensors = {detail::borrow(
            detail::row_major_view(transfer.data, {transfer.bytes}, detail::byte_dtype(), device))};
        started.tensors.push_back(tensors[0]);
        auto work = transfer.outgoing ? backend_->send(tensors, peer, kTag)
                                      : backend_->recv(tensors, peer, kTag);
        if (!coalesce) started.works.push_back({std::move(work), peer});
      }
      if (std::exchange(is_open, false)) started.works.push_back({backend_->endCoalescing(), peer});
    } catch (const std::exception& exception) {
      // An NCCL group call belongs to the thread, and one that is left open would swallow every
      // later call.
      if (is_open) attempt([&] { backend_->endCoalescing(); });
      fail("reaching rank " + std::to_string(ranks[peer]), exception);
    }
  }

  void wait() override {
    if (failure_) throw Error(*failure_);
    const c10::DeviceGuard guard(detail::to_device(device));
    for (PostedWork& posted : in_flight_.front().works) {
      try {
        if (watchdog_) poll(*posted.work);
        if (posted.work) wait_for(*posted.work, timeout);
        posted.work.reset();
      } catch (const std::exception& exception) {
        fail("waiting for rank " + std::to_string(ranks[posted.peer]), exception);
      }
    }
    in_flight_.pop_front();
    if (watchdog_ && in_flight_.empty()) watchdog_->disarm();
  }

 private:
  // The tags only keep the library's messages apart from the caller's, on a backend that has tags.
  // Nothing is ever sent with the second one.
  static constexpr int kTag = 0x5350;
  static constexpr int kUnansweredTag = kTag + 1;

  struct PostedWork {
    c10::intrusive_ptr<c10d::Work> work;
    int peer;
  };
  struct PostedBatch {
    std::vector<at::Tensor> tensors;
    std::vector<int> peers;
    std::vector<PostedWork> works;
  };

  // Runs `action`, and returns false if it threw.
  template <class Action>
  static bool attempt(const Action& action) {
    try {
      action();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void arm_watchdog() {
    std::vector<int> peers;
    for (const PostedBatch& started : in_flight_) {
      peers.insert(peers.end(), started.peers.begin(), started.peers.end());
    }
    watchdog_->arm(timeout, std::move(peers));
  }

  // Polls until the work is complete. NCCL's own wait checks only once a millisecond, and takes an
  // aborted transfer for a successful one.
  void poll(c10d::Work& work) {
    arm_watchdog();
    detail::poll_until([&] { return watchdog_->has_fired() || work.isCompleted(); });
    if (watchdog_->has_fired()) throw std::runtime_error("it was aborted");
  }

  void abort() {
    if (peer_monitor_) peer_monitor_->stop_listening();
    attempt([&] {
      const c10::DeviceGuard guard(detail::to_device(device));
      backend_->abort();
    });
  }

  // Records the failure, cuts off the peers so that they fail too, ends every transfer in flight,
  // and throws.
  [[noreturn]] void fail(const std::string& activity, const std::exception& exception) {
    if (watchdog_) watchdog_->disarm();
    if (!watchdog_ || !watchdog_->has_fired()) {
      failure_ = detail::backend_error(activity, exception);
      abort();
    } else if (const std::optional<int> lost = watchdog_->lost_peer()) {
      failure_ =
          Error(ErrorKind::peer_lost, "lost a peer while " + activity + ": rank " +
                                          std::to_string(ranks[*lost]) + " has ended or given up");
    } else {
      failure_ = Error(ErrorKind::timeout, "timed out while " + activity + ": no answer in " +
                                               std::to_string(timeout.count()) + " ms");
    }
    if (backend_->getBackendName() == "gloo") close_gloo_connections();
    for (const PostedBatch& started : in_flight_) {
      for (const PostedWork& posted : started.works) {
        if (posted.work) attempt([&] { wait_for(*posted.work, kShortestWait); });
      }
    }
    in_flight_.clear();
    throw Error(*failure_);
  }

  // Gloo ignores abort(), but closes every connection when a receive times out.
  void close_gloo_connections() {
    std::vector<at::Tensor> byte = {detail::new_tensor({1}, detail::byte_dtype(), {})};
    for (int peer = 0; peer < std::ssize(ranks); ++peer) {
      if (peer == position) continue;
      attempt([&] { wait_for(*backend_->recv(byte, peer, kUnansweredTag), kShortestWait); });
    }
  }

  c10::intrusive_ptr<c10d::Backend> backend_;
  std::shared_ptr<detail::PeerMonitor> peer_monitor_;  // May be null.
  std::deque<PostedBatch> in_flight_;
  std::optional<Error> failure_;

  // Only a group on a GPU has one. It is armed while a batch is in flight, because a silent peer
  // can then block the host in any CUDA call that waits for running kernels.
  std::optional<detail::Watchdog> watchdog_;
};

class PendingWork final : public Pending {
 public:
  explicit PendingWork(c10::intrusive_ptr<c10d::Work> work) : work_(std::move(work)) {}

  void wait(milliseconds timeout) override {
    try {
      if (work_) wait_for(*work_, timeout);
    } catch (const std::exception& exception) {
      throw detail::backend_error("waiting for a collective", exception);
    }
    work_.reset();
  }

 private:
  c10::intrusive_ptr<c10d::Work> work_;
};

// Gloo's write to a peer that has just died raises SIGPIPE, which by default ends the process.
// Unlike SIG_IGN, an empty handler does not pass to the programs that the process starts.
void survive_broken_pipes() {
  struct sigaction action{};
  if (::sigaction(SIGPIPE, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  std::signal(SIGPIPE, [](int /*signal*/) {});
}

}  // namespace

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend, GroupOptions options)
    : Group(backend, std::move(options), nullptr) {}

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend, GroupOptions options,
             std::shared_ptr<detail::PeerMonitor> peer_monitor) {
  if (backend->getBackendName() == "nccl" && options.device.is_cpu()) {
    throw Error(ErrorKind::unsupported, "Group: NCCL needs options.device to be this rank's GPU");
  }
  if (backend->getBackendName() == "gloo" && !options.device.is_cpu()) {
    throw Error(ErrorKind::unsupported,
                "Group: Gloo needs options.device to be the CPU, wherever the tensors are");
  }
  if (!options.device.is_cpu()) detail::check_allocator();
  survive_broken_pipes();
  std::vector<int>& ranks = options.ranks;
  if (ranks.empty()) {
    ranks.resize(backend->getSize());
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  if (std::ssize(ranks) != backend->getSize() ||
      std::set<int>(ranks.begin(), ranks.end()).size() != ranks.size()) {
    throw Error(ErrorKind::unsupported, "Group: the backend has " +
                                            std::to_string(backend->getSize()) +
                                            " ranks, and needs as many distinct global ones");
  }
  transport_ = std::make_shared<BackendTransport>(backend, options.device, std::move(peer_monitor));
  transport_->ranks = std::move(ranks);
  transport_->position = backend->getRank();
  transport_->timeout = options.timeout;
}

int Group::rank() const {
  return transport_->ranks[transport_->position];
}

const std::vector<int>& Group::ranks() const {
  return transport_->ranks;
}

c10d::Backend& Group::backend() const {
  return static_cast<const BackendTransport&>(*transport_).backend();
}

void Group::set_timeout(milliseconds timeout) {
  transport_->timeout = timeout;
}

std::shared_ptr<Pending> pending_on(const c10::intrusive_ptr<c10d::Work>& work) {
  return std::make_shared<PendingWork>(work);
}

}  // namespace shardproof
