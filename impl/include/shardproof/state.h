// A state dict: a tree whose leaves are tensors, sharded tensors and plain values.
//
// Two leaves are tied when they are the same view of the same storage. Nothing here is
// synchronised: while an operation uses a state, no other thread may.
//
// The new host tensors of one result have storages of their own, but lie side by side on huge
// pages. One that outlives its neighbours keeps up to 4 MiB of their memory; `clone` it to avoid
// that.
#pragma once

#include <ATen/core/Tensor.h>

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "shardproof/layout.h"
#include "shardproof/tree.h"

namespace shardproof {

// Work in flight that is still writing a tensor. `pending_on` in group.h makes one from a
// c10d::Work.
class Pending {
 public:
  virtual ~Pending() = default;

  // Returns once the data is there; may be called again. Throws if the time runs out.
  virtual void wait(std::chrono::milliseconds timeout) = 0;
};

// A tensor that the rank holds whole.
struct Tensor {
  Tensor(at::Tensor data, std::shared_ptr<Pending> pending = nullptr)
      : data(std::move(data)), pending(std::move(pending)) {}

  at::Tensor data;
  std::shared_ptr<Pending> pending;  // Null when the data is ready.
};

// A local tensor, without padding, and the boxes of the global tensor that tile it.
struct Shard {
  at::Tensor data;
  std::vector<Piece> pieces;
};

// One rank's share of a global tensor. The factories throw Error (shape_mismatch, dtype_mismatch)
// if the local data does not fit.
struct ShardedTensor {
  // Describes `local` as a DTensor with those placements would.
  static ShardedTensor on_mesh(at::Tensor local, Shape shape,
                               const std::vector<Placement>& placements,
                               const MeshPosition& position);

  // Describes a part of FSDP1's flat parameter: `chunk` is number `index` of `chunks` equal, padded
  // chunks that hold `numel` elements in all. No operation reads or writes the padding.
  static ShardedTensor flat(const at::Tensor& chunk, int64_t numel, int index, int chunks);

  // Describes any number of local tensors, each with its global offset, as torch's ShardedTensor
  // does.
  static ShardedTensor from_shards(const std::vector<std::pair<Shape, at::Tensor>>& shards,
                                   Shape shape, at::ScalarType dtype, at::Device device);

  Shape shape;  // The global shape.
  at::ScalarType dtype = at::kFloat;
  at::Device device = at::kCPU;
  std::vector<Shard> shards;
  Role role;
  std::shared_ptr<Pending> pending;  // Null when the data is ready.

  // Shared by copies, so that a tie also shows on a rank that holds no shard.
  std::shared_ptr<const char> identity = std::make_shared<const char>();

  // Set by `on_mesh` and `flat`, so that ranks need not tell each other their boxes. It only makes
  // planning cheaper, and is ignored if it does not describe `shards` and `role`.
  std::shared_ptr<const MeshPlacement> mesh;
};

using State = Tree<Tensor, ShardedTensor>;
using Dict = State::Dict;
using List = State::List;
using Tuple = State::Tuple;

}  // namespace shardproof
