#include "repro/plan_states.h"

#include <nlohmann/json.hpp>

#include "model/generator.h"
#include "protocol/encoding.h"
#include "values/text.h"

namespace harness {
namespace {

// A script does not spell out more generated elements than this for one tensor.
constexpr int64_t kMostListedElements = 256;

Json describe_region(const Region& region) {
  Json dims = Json::array();
  for (const Runs& runs : region.dims) {
    Json& dim = dims.emplace_back(Json::array());
    for (const Run& run : runs) dim.push_back({run.start, run.length});
  }
  return dims;
}

}  // namespace

size_t PlanStates::position_of(const ContentPtr& content) {
  if (!positions_.contains(content.get())) {
    if (const Derivation* derivation = content->derivation()) {
      for (const ContentPtr& source : derivation->sources) position_of(source);
    }
    positions_[content.get()] = contents_.size();
    contents_.push_back(content);
  }
  return positions_.at(content.get());
}

Json PlanStates::contents() const {
  static constexpr std::array kDerivations = {"literal", "zero", "cast", "sum", "local", "tiled"};
  Json table = Json::array();
  for (const ContentPtr& content : contents_) {
    Json& json =
        table.emplace_back(Json{{"shape", content->shape}, {"dtype", content->dtype->name}});
    const int64_t count = numel(content->shape);
    if (const TrainedContent* trained = as_trained(content)) {
      json["kind"] = "trained";
      json["name"] = trained->name;
    } else if (const Derivation* derivation = content->derivation()) {
      json["kind"] = kDerivations.at(static_cast<size_t>(derivation->kind));
      if (derivation->kind == Derivation::Kind::literal)
        json["bytes"] = to_hex(content->bytes(0, count));
      for (const ContentPtr& source : derivation->sources)
        json["sources"].push_back(positions_.at(source.get()));
      for (const Region& region : derivation->regions)
        json["regions"].push_back(describe_region(region));
    } else {
      json["kind"] = is_term(*content) ? "term" : "generated";
      json["fingerprint"] = mix(0, content->bytes(0, std::min(count, kMostListedElements)));
      if (count <= kMostListedElements) json["bytes"] = to_hex(content->bytes(0, count));
    }
  }
  return table;
}

Json PlanStates::describe(const Tensor& tensor) {
  static constexpr std::array kKinds = {"plain", "mesh", "flat", "shards"};
  static constexpr std::array kPlacements = {"replicate", "partial", "shard", "strided"};
  const Sharding& sharding = tensor.sharding;
  Json json = {{"kind", kKinds.at(static_cast<size_t>(sharding.kind))},
               {"shape", tensor.shape},
               {"dtype", tensor.dtype->name},
               {"device", tensor.device},
               {"allocation", tensor.allocation},
               {"pending", tensor.pending},
               {"padded_length", sharding.padded_length},
               {"shards", Json::array()},
               {"locals", Json::array()}};
  if (sharding.submesh) json["submesh"] = *sharding.submesh;
  if (tensor.content) json["content"] = position_of(tensor.content);
  if (tensor.requires_grad) json["requires_grad"] = *tensor.requires_grad;
  for (const auto& [kind, dim, factor] : sharding.placements) {
    json["placements"].push_back(
        {{"kind", kPlacements.at(static_cast<size_t>(kind))}, {"dim", dim}, {"factor", factor}});
  }
  for (const auto& [rank, offset, size] : sharding.declared) {
    json["shards"].push_back({{"rank", rank}, {"offset", offset}, {"size", size}});
  }
  for (size_t r = 0; r < sharding.regions.size(); ++r) {
    Json& local =
        json["locals"].emplace_back(Json{{"region", describe_region(sharding.regions[r])}});
    if (r >= tensor.views.size()) continue;
    const View& view = tensor.views[r];
    local["view"] = {{"buffer", view.buffer}, {"offset", view.offset}, {"strides", view.strides}};
  }
  return json;
}

Json PlanStates::describe(const State& state) {
  Json json = {{"tree", state.tree}, {"tensors", Json::array()}, {"buffers", Json::array()}};
  for (const Tensor& tensor : state.tensors) json["tensors"].push_back(describe(tensor));
  for (const Buffer& buffer : state.buffers) {
    json["buffers"].push_back(
        {{"bytes", buffer.bytes}, {"watched", buffer.watched}, {"users", buffer.users.size()}});
  }
  return json;
}

Json PlanStates::describe(const Model& model) {
  Json ranks = Json::array();
  for (int rank = 0; rank < model.topology().ranks; ++rank) {
    Json& states = ranks.emplace_back(Json::object());
    for (const auto& [name, state] : model.states_of(rank)) {
      if (state->retired_by == 0) states[name] = describe(*state);
    }
  }
  return ranks;
}

Json PlanStates::describe(const Job& job) {
  const DeclaredJob& declared = *job.declared;
  Json json = {{"name", declared.name},
               {"optimizer", DeclaredJob::kOptimizers.at(static_cast<size_t>(declared.optimizer))},
               {"parallel", DeclaredJob::kParallel.at(static_cast<size_t>(declared.parallel))},
               {"groups", parameter_groups(job)},
               {"gamma", declared.gamma},
               {"seed", job.dropout_seed},
               {"scheduler", declared.scheduler},
               {"tied", declared.tied},
               {"frozen", declared.frozen}};
  for (const auto& [name, content] : job.weights) json["weights"][name] = position_of(content);
  return json;
}

}  // namespace harness
