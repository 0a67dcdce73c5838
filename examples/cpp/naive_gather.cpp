// A C++ subject: a gather written straight on the backend, as a first attempt might be. Every other
// operation is left out, so cases that need one are skipped.
//
//   shardproof run scenarios/gather --subject build/release/bin/naive_gather
#include <ATen/ops/zeros.h>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "shardproof/subject.h"

namespace shardproof {
namespace {

at::Tensor block(at::Tensor tensor, const Shape& offset, const Shape& size) {
  for (int64_t d = 0; d < std::ssize(size); ++d) tensor = tensor.narrow(d, offset[d], size[d]);
  return tensor;
}

// Each rank writes its pieces into zeros, and a sum over the ranks fills in the rest.
at::Tensor whole(const ShardedTensor& sharded, const Context& context) {
  if (sharded.dtype != at::kFloat || !sharded.device.is_cpu()) {
    throw NotImplemented("this example handles float32 on the CPU only");
  }
  if (sharded.pending) sharded.pending->wait(context.timeout);
  std::vector<at::Tensor> sum = {at::zeros(sharded.shape)};
  for (const Shard& shard : sharded.shards) {
    for (const auto& [box, local_offset] : shard.pieces) {
      if (sharded.role.replica > 0) continue;
      block(sum[0], box.offset, box.size).copy_(block(shard.data, local_offset, box.size));
    }
  }
  c10d::AllreduceOptions options;
  options.timeout = context.timeout;
  context.group.backend().allreduce(sum, options)->wait();
  return sum[0];
}

void make_whole(State& node, const Context& context) {
  if (const auto* sharded = node.get_if<ShardedTensor>()) {
    node = Tensor(whole(*sharded, context));
  } else if (auto* plain = node.get_if<Tensor>(); plain && plain->pending) {
    plain->pending->wait(context.timeout);
  } else if (auto* dict = node.get_if<Dict>()) {
    for (auto& entry : *dict) make_whole(entry.second, context);
  } else if (auto* list = node.get_if<List>()) {
    for (State& item : *list) make_whole(item, context);
  }
}

class NaiveGather : public Subject {
  State gather(const State& state, const GatherOptions& options, const Context& context) override {
    State result = state;
    make_whole(result, context);
    const bool wanted = !options.to || std::ranges::count(*options.to, context.group.rank()) > 0;
    return wanted ? result : Dict();
  }
};

}  // namespace

std::unique_ptr<Subject> make_subject() {
  return std::make_unique<NaiveGather>();
}

}  // namespace shardproof
