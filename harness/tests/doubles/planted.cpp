#include "tests/doubles/planted.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <future>
#include <iostream>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "shardproof/accelerator.h"
#include "tests/doubles/device.h"

namespace doubles {
namespace {

using shardproof::Context;
using shardproof::State;

std::vector<at::Tensor> tensors_of(const State& state) {
  std::vector<at::Tensor> tensors;
  for (const auto& entry : state.as<shardproof::Dict>()) {
    tensors.push_back(entry.second.as<shardproof::Tensor>().data);
  }
  return tensors;
}

auto start(const Context& context, bool outgoing, const at::Tensor& tensor, int peer, int tag = 0) {
  std::vector<at::Tensor> tensors = {tensor};
  c10d::Backend& backend = context.group.backend();
  return outgoing ? backend.send(tensors, peer, tag) : backend.recv(tensors, peer, tag);
}

class Planted final : public shardproof::ReferenceSubject {
 public:
  explicit Planted(std::string bug) : bug_(std::move(bug)) {}

  void send(const State& state, int dst, const Context& context) override {
    handshake(dst, context);
    int tag = 0;
    for (at::Tensor tensor : tensors_of(state)) {
      if (is("reads_device_memory")) std::cout << *tensor.const_data_ptr<float>();
      tensor = through_the_host(tensor);
      if (is("sends_host_tensor")) tensor = tensor.cpu();
      if (is("sends_strided_tensor")) tensor = tensor.t();
      if (is("sends_int16")) tensor = tensor.view(at::kShort);
      if (is("sends_less")) tensor = tensor.narrow(0, 0, 1);
      const auto work = start(context, true, tensor, dst, tag++);
      if (is("frees_while_sending")) tensor.reset();
      work->wait(context.timeout);
    }
  }

  void recv_into(State& destination, int src, const shardproof::FillOptions& /*options*/,
                 const Context& context) override {
    handshake(src, context);
    const std::vector<at::Tensor> tensors = tensors_of(destination);
    const int count = static_cast<int>(tensors.size());
    for (int i = 0; i < count; ++i) {
      const int tag = is("relies_on_tags") ? count - 1 - i : i;
      const at::Tensor& arrived = kept_.emplace_back(tensors[tag].clone());
      const auto work = start(context, false, arrived, src, tag);
      if (!is("does_not_wait")) work->wait();
      copy_on_a_side_stream(tensors[tag], arrived);
      if (is("does_not_wait")) streams_.synchronizeStream(streams_.getStream(arrived.device()));
      work->wait(context.timeout);
    }
  }

  State gather(const State& state, const shardproof::GatherOptions& options,
               const Context& context) override {
    const at::Device own = streams_.getDevice();
    if (is("waits_for_the_whole_gpu")) streams_.synchronizeDevice(own.index());
    if (is("uses_gpu_zero")) kept_.push_back(at::empty({1}, at::Device(kStandIn, 0)));
    if (is("needs_a_terabyte")) kept_.push_back(at::empty({int64_t{1} << 38}, own));
    if (is("none_but_reports_its_cache")) report_cache(own);
    if (is("shows_nccls_settings")) show_nccls_settings();
    if (is("none_on_a_new_group")) return gather_on_a_new_group(state, context);
    if (bug_.starts_with("connects_")) connect_badly(context);
    if (!is("none_on_another_thread")) return ReferenceSubject::gather(state, options, context);

    // A new thread's current GPU is number 0, which need not be the rank's own.
    const c10::Stream callers = streams_.getStream(own);
    return std::async(std::launch::async,
                      [&] {
                        streams_.exchangeStream(callers);
                        return ReferenceSubject::gather(state, options, context);
                      })
        .get();
  }

  State local(const State& state, const Context& context) override {
    State result = ReferenceSubject::local(state, context);
    if (bug_.starts_with("faults_")) break_the_gpu();
    return result;
  }

  State consolidate(const State& state, int to, const Context& context) override {
    State merged = ReferenceSubject::consolidate(state, to, context);
    if (is("consolidates_on_the_gpu")) visit_the_gpu(merged);
    return merged;
  }

 private:
  bool is(std::string_view bug) const { return bug_ == bug; }

  void break_the_gpu() const {
    const at::Device own = streams_.getDevice();
    const c10::Stream stream = is("faults_on_a_side_stream") ? streams_.getStreamFromGlobalPool(own)
                                                             : streams_.getStream(own);
    launch_faulty_kernel(stream);
    if (is("faults_and_raises")) stream.synchronize();
  }

  static void show_nccls_settings() {
    std::string text = "settings:";
    for (const char* name : {"NCCL_SOCKET_IFNAME", "NCCL_NET"}) {
      const char* value = std::getenv(name);
      text += std::string(" ") + (value != nullptr ? value : "unset");
    }
    throw std::runtime_error(text);
  }

  static void report_cache(at::Device gpu) {
    const auto use = shardproof::accelerator()->memory_use(gpu.index());
    TORCH_CHECK(use.reserved - use.allocated < (1 << 20),
                "an earlier call's memory is still cached");
  }

  // Gathers on a new group whose last rank never joins the first operation.
  static State gather_on_a_new_group(const State& state, const Context& context) {
    const auto group = shardproof::Group::nccl(std::getenv("MEETING_FILE"), context.group.rank(),
                                               {.ranks = context.group.ranks()});
    if (group.rank() == group.ranks().back()) {
      std::this_thread::sleep_for(std::chrono::seconds(2));
      throw std::runtime_error("came too late");
    }
    shardproof::Group(group).set_timeout(std::chrono::milliseconds(300));
    return shardproof::gather(state, group);
  }

  void connect_badly(const Context& context) const {
    const auto gpu = static_cast<c10::DeviceIndex>(is("connects_to_a_missing_gpu") ? 99 : -1);
    shardproof::Group::nccl(
        c10::make_intrusive<c10d::HashStore>(), context.group.rank(),
        {context.group.ranks(), at::Device(kStandIn, gpu), std::chrono::milliseconds(200)},
        is("connects_on_a_missing_interface") ? "absent0" : "lo");
  }

  // Exchanges one byte each way with `peer`. This also gets the first contact, which blocks the
  // host, out of the way.
  void handshake(int peer, const Context& context) const {
    const at::Tensor byte = at::empty({1}, at::device(kStandIn).dtype(at::kByte));
    const bool sends_first = context.group.rank() < peer || is("both_send_first");
    for (const bool outgoing : {sends_first, !sends_first}) {
      start(context, outgoing, byte, peer)->wait(context.timeout);
    }
  }

  // Copies a device tensor to pinned memory and back, so that a staging bug can be planted.
  at::Tensor through_the_host(const at::Tensor& tensor) const {
    const c10::Stream stream = streams_.getStream(tensor.device());
    auto memory = shardproof::accelerator()->allocate_pinned(static_cast<int64_t>(tensor.nbytes()));
    at::Tensor staged = at::from_blob(memory.get(), tensor.sizes(), tensor.scalar_type());
    if (is("stages_in_pageable_memory")) staged = staged.clone();
    staged.copy_(tensor, /*non_blocking=*/true);
    if (!is("reads_download_early")) stream.synchronize();
    const at::Tensor values = staged.clone();
    stream.synchronize();

    staged.copy_(values);
    at::Tensor copy = at::empty(tensor.sizes(), tensor.options());
    copy.copy_(staged, /*non_blocking=*/true);
    if (is("reuses_upload_buffer")) staged.zero_();
    if (!is("frees_upload_buffer")) stream.synchronize();
    return copy;
  }

  void copy_on_a_side_stream(const at::Tensor& to, const at::Tensor& from) const {
    const c10::Stream callers = streams_.getStream(to.device());
    const c10::StreamGuard side(streams_.getStreamFromGlobalPool(to.device()));
    c10::Event event(kStandIn);
    event.record(callers);
    event.block(side.current_stream());
    to.copy_(from);
    event.record(side.current_stream());
    if (is("leaves_result_on_side_stream")) {
      streams_.recordDataPtrOnStream(to.storage().data_ptr(), side.current_stream());
      streams_.recordDataPtrOnStream(from.storage().data_ptr(), side.current_stream());
    } else {
      event.block(callers);
    }
  }

  static void visit_the_gpu(State& state) {
    if (auto* tensor = state.get_if<shardproof::Tensor>()) {
      tensor->data = tensor->data.to(kStandIn).cpu();
    } else if (auto* dict = state.get_if<shardproof::Dict>()) {
      for (auto& entry : *dict) visit_the_gpu(entry.second);
    }
  }

  std::string bug_;
  c10::impl::VirtualGuardImpl streams_{kStandIn};
  std::vector<at::Tensor> kept_;
};

}  // namespace

std::unique_ptr<shardproof::Subject> make_planted_subject(const std::string& bug) {
  return std::make_unique<Planted>(bug);
}

}  // namespace doubles
