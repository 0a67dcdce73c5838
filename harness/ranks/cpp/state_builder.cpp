#include "ranks/cpp/state_builder.h"

#include <ATen/ops/empty.h>

#include <nlohmann/json.hpp>

#include "protocol/encoding.h"
#include "ranks/cpp/gpus.h"
#include "ranks/cpp/raw_memory.h"

namespace harness {
namespace {

using shardproof::ShardedTensor;
using shardproof::State;

at::Tensor read_bytes(Channel& channel, at::IntArrayRef shape) {
  at::Tensor bytes = at::empty(shape, at::kByte);
  channel.read(static_cast<char*>(bytes.data_ptr()), bytes.numel());
  return bytes;
}

shardproof::Placement parse_placement(const Json& json) {
  namespace placement = shardproof::placement;
  const std::string kind = json.at("kind");
  if (kind == "replicate") return placement::Replicate();
  if (kind == "partial") return placement::Partial();
  if (kind == "shard") return placement::Shard{json.at("dim")};
  return placement::Strided{json.at("dim"), json.at("factor")};
}

// Builds one tensor leaf as views of `buffers`. Sharded tensors are made by the reference library's
// own factories, so that its shard arithmetic is tested against the model's.
State build_tensor(const Json& json, const std::vector<at::Tensor>& buffers) {
  const std::string kind = json.at("kind");
  const auto shape = json.at("shape").get<Shape>();
  const at::ScalarType dtype = dtype_named(json.at("dtype"));
  std::vector<std::pair<shardproof::Shape, at::Tensor>> locals;
  for (const Json& local : json.at("locals")) {
    const Shape sizes = kind == "flat" ? Shape{json.at("padded_length").get<int64_t>()}
                                       : local.at("shape").get<Shape>();
    locals.emplace_back(local.at("offset").get<Shape>(),
                        view_of(buffers.at(local.at("buffer")), dtype, local.at("start"), sizes,
                                local.at("strides").get<Shape>()));
    locals.back().second.set_requires_grad(json.value("requires_grad", false));
  }
  if (kind == "plain") return shardproof::Tensor(locals.at(0).second);
  if (kind == "shards") {
    return ShardedTensor::from_shards(locals, shape, dtype, device_named(json.at("device")));
  }
  const shardproof::MeshPosition position{json.at("mesh").get<Shape>(),
                                          json.at("coordinate").get<Shape>()};
  if (kind == "flat") {
    return ShardedTensor::flat(locals.at(0).second, shape.at(0),
                               static_cast<int>(position.coordinate[0]),
                               static_cast<int>(position.mesh[0]));
  }
  std::vector<shardproof::Placement> placements;
  for (const Json& item : json.at("placements")) placements.push_back(parse_placement(item));
  return ShardedTensor::on_mesh(locals.at(0).second, shape, placements, position);
}

template <class Sequence>
Sequence to_sequence(const Node& node, const std::vector<State>& tensors) {
  Sequence items;
  for (const Node& item : node.items) items.push_back(to_state(item, tensors));
  return items;
}

}  // namespace

State to_state(const Node& node, const std::vector<State>& tensors) {
  switch (node.kind) {
    case Node::Kind::boolean:
      return node.integer != 0;
    case Node::Kind::integer:
      return node.integer;
    case Node::Kind::real:
      return node.real;
    case Node::Kind::text:
      return node.text;
    case Node::Kind::bytes:
      return shardproof::Bytes{node.text};
    case Node::Kind::list:
      return to_sequence<shardproof::List>(node, tensors);
    case Node::Kind::tuple:
      return to_sequence<shardproof::Tuple>(node, tensors);
    case Node::Kind::dict: {
      shardproof::Dict dict;
      for (size_t i = 0; i < node.items.size(); ++i) {
        dict.emplace_back(node.keys[i], to_state(node.items[i], tensors));
      }
      return dict;
    }
    case Node::Kind::tensor:
      return tensors.at(node.integer);
    default:
      return {};
  }
}

StoredState build_state(const Json& message, Channel& channel) {
  StoredState stored;
  std::vector<at::Tensor> buffers;
  for (const Json& buffer : message.at("buffers")) {
    const at::Device device = device_named(buffer.at("device"));
    const auto bytes = buffer.at("bytes").get<int64_t>();
    buffers.push_back(device.is_meta() ? at::empty({bytes}, at::device(device).dtype(at::kByte))
                                       : read_bytes(channel, {bytes}).to(device));
    if (buffer.at("watched")) stored.watched.push_back(buffers.back());
  }
  std::vector<State> tensors;
  for (const Json& tensor : message.at("tensors")) tensors.push_back(build_tensor(tensor, buffers));
  stored.state = to_state(message.at("tree").get<Node>(), tensors);
  return stored;
}

void overwrite_state(State& state, const Node& tree, Channel& channel) {
  if (tree.is_tensor()) {
    for (const at::Tensor& local : local_tensors(state)) {
      if (local.is_meta()) continue;
      at::Tensor target = byte_view(local);
      target.copy_(read_bytes(channel, target.sizes()));
      // Count this as a modification, as any in-place operation does.
      local.unsafeGetTensorImpl()->bump_version();
    }
  } else if (tree.is_container()) {
    auto* dict = state.get_if<shardproof::Dict>();
    for (size_t i = 0; i < tree.items.size(); ++i) {
      const bool in_order = dict != nullptr && dict->at(i).first == tree.keys[i];
      overwrite_state(in_order ? dict->at(i).second : state.at(tree.key(i)), tree.items[i],
                      channel);
    }
  } else {
    state = to_state(tree);
  }
}

}  // namespace harness
