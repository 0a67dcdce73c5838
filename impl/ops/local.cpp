// Implements local: replaces each sharded tensor by this rank's part of it.
#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "shardproof/transfer.h"
#include "tensor/tensor_allocator.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

namespace {

State local_part(State leaf, const TensorSpec& spec) {
  const auto* sharded = leaf.get_if<ShardedTensor>();
  if (!sharded) return leaf;
  if (sharded->shards.empty()) {
    Shape size = spec.shape;
    if (size.empty()) size.push_back(0);
    size[0] = 0;
    return Tensor(new_tensor(size, spec.dtype, spec.device));
  }
  if (sharded->shards.size() == 1) return Tensor(sharded->shards[0].data);
  List shards;
  for (const Shard& shard : sharded->shards) shards.emplace_back(Tensor(shard.data));
  return shards;
}

}  // namespace

State local(const State& state, std::chrono::milliseconds timeout) {
  try {
    UnpackedState own(state);
    own.prepare_all(timeout);
    std::vector<State> parts;
    const TensorSpecs& specs = own.manifest().tensors;
    parts.reserve(specs.size());
    for (int id = 0; id < std::ssize(specs); ++id) {
      parts.push_back(local_part(own.leaf(id), specs[id]));
    }
    return map_tensors<State>(own.manifest().tree, [&](TensorRef ref) { return parts[ref.id]; });
  } catch (const Error& error) {
    throw Error(error.kind(), std::string("local: ") + error.what());
  }
}

}  // namespace shardproof
