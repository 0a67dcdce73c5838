#include "warden/state_json.h"

#include <nlohmann/json.hpp>

#include "protocol/constants.h"
#include "protocol/encoding.h"

namespace harness {
namespace {

const std::vector<std::string> kPlacementKinds = {"replicate", "partial", "shard", "strided"};

Json describe_tensor(const Tensor& tensor) {
  static constexpr const char* kKinds[] = {"plain", "mesh", "flat", "shards"};
  const Sharding& sharding = tensor.sharding;
  Json json;
  json["kind"] = kKinds[static_cast<size_t>(sharding.kind)];
  json["shape"] = tensor.shape;
  json["dtype"] = tensor.dtype->name;
  json["device"] = tensor.device;
  if (tensor.requires_grad) json["requires_grad"] = *tensor.requires_grad;
  if (!sharding.mesh.empty()) {
    json["mesh"] = sharding.mesh;
    json["coordinate"] = sharding.coordinate;
  }
  if (sharding.submesh) json["submesh"] = *sharding.submesh;
  if (sharding.kind == Layout::Kind::flat) json["padded_length"] = sharding.padded_length;
  for (const auto& [kind, dim, factor] : sharding.placements) {
    json["placements"].push_back(
        {{"kind", kPlacementKinds[static_cast<size_t>(kind)]}, {"dim", dim}, {"factor", factor}});
  }
  if (sharding.kind == Layout::Kind::shards) json["shards"] = Json::array();
  for (const auto& [rank, offset, size] : sharding.declared) {
    json["shards"].push_back({{"rank", rank}, {"offset", offset}, {"size", size}});
  }
  Json& locals = json["locals"] = Json::array();
  for (size_t r = 0; r < sharding.regions.size(); ++r) {
    const Region& region = sharding.regions[r];
    Json& local = locals.emplace_back();
    local["buffer"] = tensor.views[r].buffer;
    local["start"] = tensor.views[r].offset;
    local["strides"] = tensor.views[r].strides;
    local["shape"] = region.local_shape();
    Json& offset = local["offset"] = Json::array();
    for (const Runs& runs : region.dims) offset.push_back(runs[0].start);
  }
  return json;
}

Placement parse_placement(const Json& json) {
  const auto kind =
      std::find(kPlacementKinds.begin(), kPlacementKinds.end(), json.at("kind").get<std::string>());
  if (kind == kPlacementKinds.end()) throw std::runtime_error("unknown placement " + json.dump());
  return {static_cast<Placement::Kind>(kind - kPlacementKinds.begin()), json.value("dim", 0),
          json.value("factor", int64_t{1})};
}

ReportedTensor parse_tensor(const Json& json, const std::vector<Blob>& blobs) {
  ReportedTensor tensor{.shape = json.at("shape").get<Shape>(),
                        .dtype = json.at("dtype"),
                        .sharded = json.value("sharded", false),
                        .pending = json.value("pending", false),
                        .requires_grad = json.value("requires_grad", false),
                        .terms = json.value("terms", 1)};
  if (json.contains("parameter")) tensor.parameter = json.at("parameter").get<bool>();
  if (json.contains("device")) tensor.device = json.at("device").get<std::string>();
  if (json.contains("submesh")) tensor.submesh = json.at("submesh").get<MeshOfRanks>();
  if (json.contains("placements")) {
    tensor.placements.emplace();
    for (const Json& item : json.at("placements"))
      tensor.placements->push_back(parse_placement(item));
  }
  for (const Json& item : json.at("locals")) {
    ReportedLocal& local = tensor.locals.emplace_back(ReportedLocal{
        item.at("shape").get<Shape>(), item.at("strides").get<Shape>(), item.at("address")});
    if (local.strides.size() != local.shape.size()) throw std::runtime_error("malformed strides");
    if (item.contains("boxes")) local.boxes = item.at("boxes").get<std::vector<Box>>();
    if (item.contains("blob")) local.blob = blobs.at(item.at("blob").get<size_t>());
  }
  return tensor;
}

}  // namespace

Json describe_state(const State& state) {
  Json json;
  json["tree"] = state.tree;
  Json& buffers = json["buffers"] = Json::array();
  for (const Buffer& buffer : state.buffers) {
    Json& item = buffers.emplace_back();
    item["bytes"] = buffer.bytes;
    item["device"] = buffer.device;
    item["watched"] = buffer.watched;
  }
  Json& tensors = json["tensors"] = Json::array();
  for (const Tensor& tensor : state.tensors) tensors.push_back(describe_tensor(tensor));
  return json;
}

Report parse_report(const Json& message, std::string_view payload) {
  std::vector<Blob> blobs;
  for (const Json& size : message.at("blobs")) {
    const auto bytes = size.get<int64_t>();
    const size_t length =
        bytes <= kBlockBytes ? bytes : (bytes + kBlockBytes - 1) / kBlockBytes * 4;
    if (length > payload.size()) throw std::runtime_error("the report's payload is too short");
    blobs.push_back({std::ssize(blobs), bytes, payload.substr(0, length)});
    payload.remove_prefix(length);
  }
  Report report;
  for (const auto& entry : message.at("states").items()) {
    const Json& json = entry.value();
    ReportedState& state = report.states[entry.key()];
    json.at("tree").get_to(state.tree);
    for (const Json& item : json.at("tensors")) state.tensors.push_back(parse_tensor(item, blobs));
    for (const Json& item : json.at("watched"))
      state.watched.push_back(blobs.at(item.get<size_t>()));
  }
  return report;
}

}  // namespace harness
