#include "ranks/cpp/state_report.h"

#include <libdeflate.h>

#include <nlohmann/json.hpp>

#include "protocol/constants.h"
#include "protocol/encoding.h"
#include "ranks/cpp/gpus.h"
#include "ranks/cpp/raw_memory.h"

namespace harness {
namespace {

Shape listed(const shardproof::Shape& shape) {
  return {shape.begin(), shape.end()};
}

using Kind = Node::Kind;
using shardproof::State;

Json describe_tensor(const Shape& shape, at::ScalarType dtype, at::Device device,
                     const std::shared_ptr<shardproof::Pending>& pending) {
  const auto* collective = dynamic_cast<const PendingCollective*>(pending.get());
  Json json;
  json["shape"] = shape;
  json["dtype"] = name_of(dtype);
  json["device"] = name_of(device);
  json["locals"] = Json::array();
  if (collective != nullptr && collective->is_pending()) json["pending"] = true;
  return json;
}

Node describe_value(const State& state) {
  if (const auto* value = state.get_if<bool>()) return {Kind::boolean, *value ? 1 : 0};
  if (const auto* value = state.get_if<int64_t>()) return {Kind::integer, *value};
  if (const auto* value = state.get_if<double>()) return {.kind = Kind::real, .real = *value};
  if (const auto* value = state.get_if<std::string>()) return {.kind = Kind::text, .text = *value};
  if (const auto* value = state.get_if<shardproof::Bytes>()) {
    return {.kind = Kind::bytes, .text = value->data};
  }
  if (const auto* value = state.get_if<shardproof::Opaque>()) {
    return {.kind = Kind::other, .text = "an opaque " + value->type};
  }
  return {};
}

}  // namespace

size_t Reporter::add_blob(const at::Tensor& tensor) {
  const at::Tensor host = host_bytes(tensor);
  const std::string_view bytes = text_of(host);
  if (std::ssize(bytes) <= kBlockBytes) {
    payload_ += bytes;
  } else {
    for (size_t start = 0; start < bytes.size(); start += kBlockBytes) {
      const std::string_view block = bytes.substr(start, kBlockBytes);
      const uint32_t crc = libdeflate_crc32(0, block.data(), block.size());
      payload_.append(reinterpret_cast<const char*>(&crc), sizeof crc);
    }
  }
  blobs_.push_back(tensor);
  return blobs_.size() - 1;
}

Json Reporter::describe_local(const at::Tensor& tensor) {
  Json json;
  json["shape"] = tensor.sizes().vec();
  json["strides"] = tensor.strides().vec();
  json["address"] = tensor.is_meta() ? 0 : reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  if (!tensor.is_meta()) json["blob"] = add_blob(tensor);
  return json;
}

Node Reporter::describe_node(const State& state, Json& tensors) {
  if (const auto* plain = state.get_if<shardproof::Tensor>()) {
    const at::Tensor& data = plain->data;
    if (!data.defined()) return {.kind = Kind::other, .text = "an undefined tensor"};
    Json json =
        describe_tensor(data.sizes().vec(), data.scalar_type(), data.device(), plain->pending);
    json["locals"].push_back(describe_local(data));
    if (data.requires_grad()) json["requires_grad"] = true;
    tensors.push_back(std::move(json));
    return Node::tensor(tensors.size() - 1);
  }
  if (const auto* sharded = state.get_if<shardproof::ShardedTensor>()) {
    Json json =
        describe_tensor(listed(sharded->shape), sharded->dtype, sharded->device, sharded->pending);
    json["sharded"] = true;
    json["terms"] = sharded->role.terms;
    for (const auto& [data, pieces] : sharded->shards) {
      if (!data.defined() || data.scalar_type() != sharded->dtype ||
          data.device() != sharded->device) {
        return {.kind = Kind::other, .text = "a shard that belies its tensor's dtype or device"};
      }
      if (data.requires_grad()) json["requires_grad"] = true;
      Json& boxes = json["locals"].emplace_back(describe_local(data))["boxes"] = Json::array();
      for (const auto& [box, at] : pieces) {
        boxes.emplace_back(Box{listed(box.offset), listed(box.size), listed(at)});
      }
    }
    tensors.push_back(std::move(json));
    return Node::tensor(tensors.size() - 1);
  }
  if (const auto* dict = state.get_if<shardproof::Dict>()) {
    Node node{.kind = Kind::dict};
    for (const auto& [key, item] : *dict) node.add(key, describe_node(item, tensors));
    return node;
  }
  const std::vector<State>* list = state.get_if<shardproof::List>();
  const std::vector<State>* items = list != nullptr ? list : state.get_if<shardproof::Tuple>();
  if (items == nullptr) return describe_value(state);
  Node node{.kind = list != nullptr ? Kind::list : Kind::tuple};
  for (const State& item : *items) node.items.push_back(describe_node(item, tensors));
  return node;
}

Json Reporter::describe(const StoredState& stored) {
  Json json;
  Json tensors = Json::array();
  json["tree"] = describe_node(stored.state, tensors);
  json["tensors"] = std::move(tensors);
  Json& watched = json["watched"] = Json::array();
  for (const at::Tensor& buffer : stored.watched) watched.push_back(add_blob(buffer));
  return json;
}

void Reporter::send(Channel& channel, Json states) const {
  Json message;
  message["states"] = std::move(states);
  Json& sizes = message["blobs"] = Json::array();
  for (const at::Tensor& blob : blobs_) sizes.push_back(blob.nbytes());
  channel.send(message, payload_);
}

std::string Reporter::block(size_t blob, int64_t number) const {
  const at::Tensor host = host_bytes(blobs_.at(blob));
  return std::string(text_of(host).substr(number * kBlockBytes, kBlockBytes));
}

}  // namespace harness
