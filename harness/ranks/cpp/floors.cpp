#include "ranks/cpp/floors.h"

#include <ATen/ops/from_blob.h>
#include <fcntl.h>

#include <map>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "protocol/descriptor.h"
#include "ranks/cpp/raw_memory.h"
#include "shardproof/accelerator.h"

namespace harness {
namespace {

using shardproof::Context;
using shardproof::State;

at::Tensor only_tensor(const State& state) {
  std::vector<at::Tensor> tensors;
  collect_local_tensors(state, tensors);
  return tensors.empty() ? at::Tensor() : tensors[0];
}

int position_of(int rank, const shardproof::Group& group) {
  return static_cast<int>(std::ranges::find(group.ranks(), rank) - group.ranks().begin());
}

// Waits for a send or a receive. For a GPU tensor it polls, because NCCL's own wait checks only
// once a millisecond, which would round the floor up. Gloo's sends and receives cannot be polled.
void finish(c10d::Work& work, const at::Tensor& tensor, const Context& context) {
  const auto deadline = std::chrono::steady_clock::now() + context.timeout;
  while (!tensor.is_cpu() && !work.isCompleted()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("no answer in time");
    std::this_thread::yield();
  }
  work.wait(context.timeout);
}

// Reads or writes all of the tensor's bytes. `move` is ::read or ::write, which transfer at most 2
// GiB in one call.
template <class Move>
void move_bytes(const Descriptor& file, const at::Tensor& tensor, Move move) {
  for (size_t done = 0; tensor.defined() && done < tensor.nbytes();) {
    char* const bytes = static_cast<char*>(tensor.data_ptr());
    const ssize_t count =
        checked(move(file.get(), bytes + done, tensor.nbytes() - done), "use a file");
    if (count == 0) throw std::runtime_error("a file is too short");
    done += count;
  }
}

class FloorSubject : public shardproof::Subject {
 public:
  void send(const State& state, int dst, const Context& context) override {
    std::vector tensors = {only_tensor(state)};
    finish(*context.group.backend().send(tensors, position_of(dst, context.group), 0), tensors[0],
           context);
  }

  void recv_into(State& destination, int src, const shardproof::FillOptions& /*options*/,
                 const Context& context) override {
    std::vector tensors = {only_tensor(destination)};
    finish(*context.group.backend().recv(tensors, position_of(src, context.group), 0), tensors[0],
           context);
  }

  // Writes and syncs one file for each rank. A GPU tensor is copied in memory instead, to time the
  // copy: to pinned host memory if the checkpoint is named "host", and otherwise within the GPU.
  void save(const State& state, const Path& folder, const shardproof::SaveOptions& /*options*/,
            const Context& context) override {
    const at::Tensor tensor = only_tensor(state);
    if (tensor.defined() && !tensor.is_cpu()) {
      at::Tensor& copy = copies_[folder];
      if (!copy.defined())
        copy = folder.filename() == "host" ? pinned_like(tensor) : tensor.new_empty(tensor.sizes());
      copy.copy_(tensor);
      return;
    }
    std::filesystem::create_directories(folder);
    const Descriptor file = open(folder, context, O_WRONLY | O_CREAT);
    move_bytes(file, tensor, ::write);
    checked(::fsync(file.get()), "sync a file");
  }

  void load_into(State& destination, const Path& folder, const shardproof::LoadOptions& /*options*/,
                 const Context& context) override {
    const at::Tensor tensor = only_tensor(destination);
    if (auto copy = copies_.extract(folder)) {
      tensor.copy_(copy.mapped());
    } else {
      move_bytes(open(folder, context, O_RDONLY), tensor, ::read);
    }
  }

 private:
  static at::Tensor pinned_like(const at::Tensor& tensor) {
    const auto memory =
        shardproof::accelerator()->allocate_pinned(static_cast<int64_t>(tensor.nbytes()));
    return at::from_blob(
        memory.get(), tensor.sizes(), [memory](void* /*data*/) {},
        tensor.options().device(at::kCPU));
  }

  static Descriptor open(const Path& folder, const Context& context, int flags) {
    const Path file = folder / std::to_string(context.group.rank());
    return Descriptor(
        checked(::open(file.c_str(), flags | O_CLOEXEC, 0666), "open " + file.string()));
  }

  std::map<Path, at::Tensor> copies_;
};

}  // namespace

std::unique_ptr<shardproof::Subject> make_floor_subject() {
  return std::make_unique<FloorSubject>();
}

}  // namespace harness
