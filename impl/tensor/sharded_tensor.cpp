#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "layout/box.h"
#include "shardproof/error.h"
#include "shardproof/state.h"

namespace shardproof {

using detail::to_text;

ShardedTensor ShardedTensor::on_mesh(at::Tensor local, Shape shape,
                                     const std::vector<Placement>& placements,
                                     const MeshPosition& position) {
  LocalLayout layout = mesh_layout(shape, placements, position);
  if (local.sizes() != at::IntArrayRef(layout.local_shape)) {
    throw Error(ErrorKind::shape_mismatch,
                "on_mesh: coordinate " + to_text(position.coordinate) + " holds " +
                    to_text(layout.local_shape) + " of shape " + to_text(shape) +
                    ", but the local tensor has shape " + to_text(local.sizes().vec()));
  }
  ShardedTensor tensor{std::move(shape), local.scalar_type(), local.device()};
  tensor.shards.push_back({std::move(local), std::move(layout.pieces)});
  tensor.role = layout.role;
  tensor.mesh = std::make_shared<const MeshPlacement>(MeshPlacement{placements, position});
  return tensor;
}

ShardedTensor ShardedTensor::flat(const at::Tensor& chunk, int64_t numel, int index, int chunks) {
  if (chunk.dim() != 1 || index < 0 || index >= chunks || numel < 0 ||
      chunk.numel() * chunks < numel) {
    throw Error(ErrorKind::shape_mismatch,
                "flat: a tensor of shape " + to_text(chunk.sizes().vec()) + " cannot be chunk " +
                    std::to_string(index) + " of " + std::to_string(chunks) + " that hold " +
                    std::to_string(numel) + " elements");
  }
  const int64_t offset = index * chunk.numel();
  const int64_t valid = std::clamp<int64_t>(numel - offset, 0, chunk.numel());
  ShardedTensor tensor{{numel}, chunk.scalar_type(), chunk.device()};
  tensor.shards.push_back({chunk.narrow(0, 0, valid)});
  if (valid > 0) tensor.shards[0].pieces.push_back({Box{Shape{offset}, Shape{valid}}, Shape{0}});
  if (chunk.numel() == (numel + chunks - 1) / chunks) {
    tensor.mesh = std::make_shared<const MeshPlacement>(
        MeshPlacement{{placement::Shard{0}}, {Shape{chunks}, Shape{index}}});
  }
  return tensor;
}

ShardedTensor ShardedTensor::from_shards(const std::vector<std::pair<Shape, at::Tensor>>& shards,
                                         Shape shape, at::ScalarType dtype, at::Device device) {
  ShardedTensor tensor{std::move(shape), dtype, device};
  for (const auto& [offset, data] : shards) {
    Box box{offset, data.sizes().vec()};
    if (!detail::fits(box, tensor.shape)) {
      throw Error(ErrorKind::shape_mismatch, "from_shards: a shard of shape " + to_text(box.size) +
                                                 " at " + to_text(offset) + " is not inside " +
                                                 to_text(tensor.shape));
    }
    tensor.shards.push_back({data});
    if (data.numel() > 0) {
      tensor.shards.back().pieces.push_back({std::move(box), Shape(offset.size(), 0)});
    }
  }
  for (const Shard& shard : tensor.shards) {
    if (shard.data.scalar_type() == dtype) continue;
    throw Error(ErrorKind::dtype_mismatch, std::string("from_shards: a shard is ") +
                                               c10::toString(shard.data.scalar_type()) +
                                               ", but the tensor is " + c10::toString(dtype));
  }
  return tensor;
}

}  // namespace shardproof
