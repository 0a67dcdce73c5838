#include "tests/doubles/strict_backend.h"

#include <ATen/ops/zeros.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <numeric>
#include <set>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "shardproof/group.h"
#include "tests/doubles/device.h"
#include "tests/doubles/memory.h"
#include "tests/doubles/violation.h"

namespace doubles {
namespace {

using namespace std::chrono_literals;

constexpr int kOnlyTag = 0;
constexpr int kUnansweredTag = 1;
constexpr std::chrono::milliseconds kGlooTimeout = 24h;

struct Transfer {
  int peer;
  bool outgoing;
  at::Tensor bytes;  // A host alias of the device tensor.
  const void* address;
};

// The connection state that the backend shares with its batches.
struct Connection {
  explicit Connection(shardproof::Group connected) : gloo(std::move(connected)) {}

  // Ends the running batch. It does so by letting a receive time out, which makes Gloo close every
  // connection.
  void abort() {
    aborted = true;
    for (const int peer : gloo.ranks()) {
      std::vector<at::Tensor> byte = {at::zeros({1}, at::kByte)};
      try {
        if (peer != gloo.rank()) gloo.backend().recv(byte, peer, kUnansweredTag)->wait(1ms);
      } catch (const std::exception&) {
        continue;
      }
    }
    synchronize(mark_of(stream));
  }

  shardproof::Group gloo;
  StreamId stream = new_stream();
  std::atomic<bool> aborted = false;
};

// Performs a batch's transfers over Gloo. Each payload is preceded by a message with its size, so
// that a send and a receive of different sizes are caught.
void run_transfers(c10d::Backend& gloo, const std::vector<Transfer>& batch) {
  std::vector<c10::intrusive_ptr<c10d::Work>> works;
  const auto start = [&](const Transfer& transfer, const at::Tensor& tensor) {
    std::vector<at::Tensor> tensors = {tensor};
    return transfer.outgoing ? gloo.send(tensors, transfer.peer, kOnlyTag)
                             : gloo.recv(tensors, transfer.peer, kOnlyTag);
  };
  for (const bool outgoing : {true, false}) {
    for (const Transfer& transfer : batch) {
      if (transfer.outgoing != outgoing) continue;
      const auto own_size = static_cast<int64_t>(transfer.bytes.nbytes());
      const at::Tensor size = at::zeros({1}, at::kLong).fill_(own_size);
      if (outgoing) {
        works.push_back(start(transfer, size));
      } else {
        start(transfer, size)->wait(kGlooTimeout);
      }
      if (size.item<int64_t>() != own_size) {
        violation(
            c10::str("a send of ", size.item<int64_t>(), " bytes met a receive of ", own_size));
      }
      if (own_size > 0) works.push_back(start(transfer, transfer.bytes));
    }
  }
  for (const auto& work : works) work->wait(kGlooTimeout);
}

// The sends and receives that were coalesced together. They run as one operation on the backend's
// stream.
class Batch final : public c10d::Work {
 public:
  Batch(std::shared_ptr<Connection> connection, int gpu, std::vector<Transfer> transfers)
      : connection_(std::move(connection)), gpu_(gpu), transfers_(std::move(transfers)) {}

  // The batch's operation on the backend's stream. Returns true once the batch has ended.
  bool step() {
    if (!transfers_.empty() && !connection_->aborted) {
      running_ = std::async(std::launch::async, run_transfers,
                            std::ref(connection_->gloo.backend()), std::exchange(transfers_, {}));
    }
    if (running_.valid()) {
      if (running_.wait_for(1ms) != std::future_status::ready) return false;
      try {
        running_.get();
      } catch (const std::exception&) {
        lost_peer_ = !connection_->aborted;
      }
    }
    return !lost_peer_ || connection_->aborted;
  }

  bool isCompleted() override { return query(end) || lost_peer_ || has_run(end.stream, end.count); }

  bool wait(std::chrono::milliseconds timeout) override {
    if (std::getenv("STAND_IN_FORBIDS_SLEEPING") != nullptr && !has_run(end.stream, end.count)) {
      violation("NCCL's own wait sleeps for a millisecond at a time");
    }
    block_on(current_stream(gpu_), end);
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (timeout != ::kNoTimeout && !isCompleted()) {
      if (std::chrono::steady_clock::now() > deadline) fail("the transfer timed out");
    }
    if (lost_peer_) fail("a remote process exited");
    return true;
  }

  Mark end;

 private:
  [[noreturn]] void fail(const char* cause) {
    connection_->abort();
    C10_THROW_ERROR(DistBackendError, cause);
  }

  std::shared_ptr<Connection> connection_;
  int gpu_;
  std::vector<Transfer> transfers_;
  std::future<void> running_;
  std::atomic<bool> lost_peer_ = false;
};

class StrictBackend final : public c10d::Backend {
 public:
  StrictBackend(shardproof::Group gloo, int gpu)
      : Backend(gloo.rank(), static_cast<int>(gloo.ranks().size())),
        connection_(std::make_shared<Connection>(std::move(gloo))),
        gpu_(gpu) {}

  const std::string getBackendName() const override { return "nccl"; }
  bool supportsCoalescing() const override { return true; }
  void startCoalescing() override { coalescing_ = true; }

  c10::intrusive_ptr<c10d::Work> send(std::vector<at::Tensor>& tensors, int peer, int) override {
    return add(tensors.at(0), peer, true);
  }
  c10::intrusive_ptr<c10d::Work> recv(std::vector<at::Tensor>& tensors, int peer, int) override {
    return add(tensors.at(0), peer, false);
  }

  c10::intrusive_ptr<c10d::Work> endCoalescing() override {
    coalescing_ = false;
    const std::vector<Transfer> transfers = std::exchange(open_, {});
    if (transfers.empty()) return nullptr;
    auto batch = c10::make_intrusive<Batch>(connection_, gpu_, transfers);
    block_on(connection_->stream, mark_of(current_stream(gpu_)));
    batch->end = enqueue(connection_->stream, [batch] { return batch->step(); });
    bool first_contact = false;
    for (const Transfer& transfer : transfers) {
      note_use(transfer.address, batch->end);
      first_contact |= contacted_.emplace(transfer.peer, transfer.outgoing).second;
    }
    is_connecting_ = first_contact;
    if (first_contact || std::getenv("STAND_IN_BLOCKS_AT_LAUNCH") != nullptr)
      synchronize(batch->end);
    is_connecting_ = false;
    return batch;
  }

  void abort() override {
    if (is_connecting_) violation("NCCL cannot be aborted while another thread is connecting");
    connection_->abort();
  }

 private:
  c10::intrusive_ptr<c10d::Work> add(const at::Tensor& tensor, int peer, bool outgoing) {
    TORCH_CHECK_WITH(DistBackendError, !connection_->aborted, "the communicator was aborted");
    if (tensor.device() != c10::Device(kStandIn, static_cast<c10::DeviceIndex>(gpu_))) {
      violation("NCCL takes only tensors on the group's GPU, not on " + tensor.device().str());
    }
    if (!tensor.is_contiguous()) violation("NCCL takes only contiguous tensors");
    static const std::set lacking = {at::kShort, at::kUInt16, at::kUInt32, at::kUInt64};
    if (lacking.contains(tensor.scalar_type()) || tensor.is_complex()) {
      violation(c10::str("NCCL has no dtype ", tensor.scalar_type()));
    }
    open_.push_back({peer, outgoing, tensor.numel() == 0 ? tensor : host_alias(tensor),
                     tensor.const_data_ptr()});
    if (coalescing_ && current_gpu() != gpu_) {
      violation("NCCL makes a context on the thread's current GPU, which is not the group's");
    }
    return coalescing_ ? nullptr : endCoalescing();
  }

  std::shared_ptr<Connection> connection_;
  int gpu_;
  bool coalescing_ = false;
  std::atomic<bool> is_connecting_ = false;
  std::vector<Transfer> open_;
  std::set<std::pair<int, bool>> contacted_;
};

}  // namespace

c10::intrusive_ptr<c10d::Backend> connect_strict_backend(
    const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, int gpu,
    std::chrono::milliseconds timeout) {
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return c10::make_intrusive<StrictBackend>(
      shardproof::Group::gloo(store, rank, {.ranks = ranks, .timeout = timeout}), gpu);
}

}  // namespace doubles
