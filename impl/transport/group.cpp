#include "shardproof/group.h"

#include <c10/core/DeviceGuard.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <set>
#include <stdexcept>
#include <utility>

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
constexpr milliseconds kLongestFarewell{10'000};

void wait_for(c10d::Work& work, milliseconds timeout) {
  if (!work.wait(std::max(timeout, kShortestWait))) throw std::runtime_error("it was aborted");
}

class BackendTransport final : public Transport {
 public:
  BackendTransport(c10::intrusive_ptr<c10d::Backend> backend, at::Device buffers,
                   std::shared_ptr<detail::Lifelines> lifelines)
      : backend_(std::move(backend)), lifelines_(std::move(lifelines)) {
    device = detail::allocate_buffer(1, detail::to_id(buffers)).device;
    if (device.is_host() || backend_->getSize() == 1) return;
    staging = detail::allocate_buffer(detail::Exchange::most_staging_bytes(), device);
    alarm_.emplace([this] { abort(); },
                   [this](int peer) { return lifelines_ && lifelines_->is_gone(peer); });
  }

  // NCCL's own destructor aborts, which may lose a last message that is still on its way.
  ~BackendTransport() override {
    alarm_.reset();
    if (device.is_host() || failure_ || backend_.use_count() > 1) return;
    attempt([&] {
      detail::finishes_within(std::min(timeout, kLongestFarewell),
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
    Flight& flight = flights_.emplace_back();
    for (const Transfer& transfer : batch) flight.peers.push_back(transfer.peer);
    if (alarm_) set_alarm();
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
        flight.tensors.push_back(tensors[0]);
        auto work = transfer.outgoing ? backend_->send(tensors, peer, kTag)
                                      : backend_->recv(tensors, peer, kTag);
        if (!coalesce) flight.works.push_back({std::move(work), peer});
      }
      if (std::exchange(is_open, false)) flight.works.push_back({backend_->endCoalescing(), peer});
    } catch (const std::exception& exception) {
      // NCCL's groups belong to the thread: an open one would swallow every later call.
      if (is_open) attempt([&] { backend_->endCoalescing(); });
      fail("reaching rank " + std::to_string(ranks[peer]), exception);
    }
  }

  void wait() override {
    if (failure_) throw Error(*failure_);
    const c10::DeviceGuard guard(detail::to_device(device));
    for (Posted& posted : flights_.front().works) {
      try {
        if (alarm_) watch(*posted.work);
        if (posted.work) wait_for(*posted.work, timeout);
        posted.work.reset();
      } catch (const std::exception& exception) {
        fail("waiting for rank " + std::to_string(ranks[posted.peer]), exception);
      }
    }
    flights_.pop_front();
    if (alarm_ && flights_.empty()) alarm_->clear();
  }

 private:
  // The tags only keep the library's messages apart from the caller's, where a backend heeds them.
  static constexpr int kTag = 0x5350;
  static constexpr int kUnansweredTag = kTag + 1;

  struct Posted {
    c10::intrusive_ptr<c10d::Work> work;
    int peer;
  };
  struct Flight {
    std::vector<at::Tensor> tensors;
    std::vector<int> peers;
    std::vector<Posted> works;
  };

  // Whether `action` returned.
  template <class Action>
  static bool attempt(const Action& action) {
    try {
      action();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void set_alarm() {
    std::vector<int> peers;
    for (const Flight& flight : flights_) {
      peers.insert(peers.end(), flight.peers.begin(), flight.peers.end());
    }
    alarm_->set(timeout, std::move(peers));
  }

  // NCCL's own wait looks only once a millisecond, and takes an aborted transfer for a good one.
  void watch(c10d::Work& work) {
    set_alarm();
    detail::poll_until([&] { return alarm_->has_rung() || work.isCompleted(); });
    if (alarm_->has_rung()) throw std::runtime_error("it was aborted");
  }

  void abort() {
    if (lifelines_) lifelines_->cut();
    attempt([&] {
      const c10::DeviceGuard guard(detail::to_device(device));
      backend_->abort();
    });
  }

  [[noreturn]] void fail(const std::string& activity, const std::exception& exception) {
    if (alarm_) alarm_->clear();
    if (!alarm_ || !alarm_->has_rung()) {
      failure_ = detail::backend_error(activity, exception);
      abort();
    } else if (const std::optional<int> lost = alarm_->lost_peer()) {
      failure_ =
          Error(ErrorKind::peer_lost, "lost a peer while " + activity + ": rank " +
                                          std::to_string(ranks[*lost]) + " has ended or given up");
    } else {
      failure_ = Error(ErrorKind::timeout, "timed out while " + activity + ": no answer in " +
                                               std::to_string(timeout.count()) + " ms");
    }
    if (backend_->getBackendName() == "gloo") close_gloo_connections();
    for (const Flight& flight : flights_) {
      for (const Posted& posted : flight.works) {
        if (posted.work) attempt([&] { wait_for(*posted.work, kShortestWait); });
      }
    }
    flights_.clear();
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
  std::shared_ptr<detail::Lifelines> lifelines_;  // May be null.
  std::deque<Flight> flights_;
  std::optional<Error> failure_;

  // On a GPU. Set while a batch is in flight, when a silent peer can block the host in any CUDA
  // call that waits for running kernels.
  std::optional<detail::Alarm> alarm_;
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

}  // namespace

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend, GroupOptions options)
    : Group(backend, std::move(options), nullptr) {}

Group::Group(const c10::intrusive_ptr<c10d::Backend>& backend, GroupOptions options,
             std::shared_ptr<detail::Lifelines> lifelines) {
  if (backend->getBackendName() == "nccl" && options.device.is_cpu()) {
    throw Error(ErrorKind::unsupported, "Group: NCCL needs options.device to be this rank's GPU");
  }
  if (backend->getBackendName() == "gloo" && !options.device.is_cpu()) {
    throw Error(ErrorKind::unsupported,
                "Group: Gloo needs options.device to be the CPU, wherever the tensors are");
  }
  if (!options.device.is_cpu()) detail::check_allocator();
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
  transport_ = std::make_shared<BackendTransport>(backend, options.device, std::move(lifelines));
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
