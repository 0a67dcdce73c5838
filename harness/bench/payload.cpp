#include "bench/payload.h"

#include <algorithm>

#include "model/expectations.h"

namespace harness {
namespace {

int64_t local_bytes(const Tensor& tensor) {
  return tensor.is_meta() ? 0 : tensor.sharding.volume() * tensor.dtype->size;
}

int64_t whole_bytes(const Tensor& tensor) {
  return tensor.is_meta() ? 0 : numel(tensor.shape) * tensor.dtype->size;
}

int64_t gathered_bytes(const Tensor& tensor) {
  return tensor.sharding.is_sharded() ? whole_bytes(tensor) : 0;
}

int64_t sum(const State& state, int64_t (*bytes_of)(const Tensor&)) {
  int64_t bytes = 0;
  for (const Tensor& tensor : state.tensors) bytes += bytes_of(tensor);
  return bytes;
}

// A visitor that fills in `payload` for the operation that `model` has just performed.
struct DescribePayload {
  const Model& model;
  const std::string& last_saved;
  Payload& payload;

  int first() const { return model.topology().members[0]; }

  // The source of a broadcast may keep no result.
  int first_receiver(const op::Broadcast& broadcast) const {
    return first() == broadcast.src.value ? model.topology().members.back() : first();
  }

  // Returns what the rank holds of a state or a job.
  State held(int rank, const Name& name) const {
    const auto job = model.jobs().find(name.value);
    if (job == model.jobs().end()) return model.structure(rank, name);
    return rank_state(job->second.replica(rank), model.topology(), rank, model.device());
  }

  // The fraction of an evenly sharded tensor that is on other ranks than a given one.
  double remote_fraction() const { return 1 - 1.0 / payload.members; }

  void over_network(int64_t bytes, double bus_factor) const {
    payload.bytes = bytes;
    if (payload.members == 1) return;
    payload.bus_factor = bus_factor;
    payload.floor = Floor::message;
  }

  void on_disk(const std::string& checkpoint, Floor floor) const {
    payload.bytes =
        sum(model.checkpoints.versions.at(checkpoint).back().state->all_tensors(), whole_bytes);
    payload.floor = floor;
  }

  void operator()(const op::Gather& gather) const {
    over_network(sum(model.structure(first(), gather.from), gathered_bytes), remote_fraction());
  }
  void operator()(const op::Consolidate& consolidate) const {
    over_network(sum(model.structure(consolidate.to.value, consolidate.into), whole_bytes),
                 remote_fraction());
  }
  // The payload is all that the receivers hold, which is more than the state if they are replicas.
  void operator()(const op::Reshard& reshard) const {
    int64_t bytes = 0;
    for (const int rank : model.holders(reshard.into)) {
      if (reshard.dst && std::ranges::count(*reshard.dst, rank, &Rank::value) == 0) continue;
      bytes += sum(model.structure(rank, reshard.into), local_bytes);
    }
    over_network(bytes, 1);
  }
  void operator()(const op::Send& send) const {
    // The pairs of ranks run at the same time, so the payload is that of the largest pair.
    int64_t bytes = 0;
    for (const Rank& src : send.src) {
      bytes = std::max(bytes, sum(held(src.value, send.from), local_bytes));
    }
    over_network(bytes, 1);
  }
  void operator()(const op::Broadcast& broadcast) const {
    const bool scatters = sum(held(first_receiver(broadcast), broadcast.into), gathered_bytes) > 0;
    over_network(sum(held(broadcast.src.value, broadcast.from), whole_bytes),
                 scatters ? remote_fraction() : 1);
  }
  void operator()(const op::Local& local) const {
    payload.bytes = sum(model.structure(first(), local.from), local_bytes);
  }
  void operator()(const op::Save& save) const {
    on_disk(save.checkpoint.value, save.async ? Floor::none : Floor::write);
  }
  void operator()(const op::Wait& /*wait*/) const { on_disk(last_saved, Floor::write); }
  void operator()(const op::Load& load) const {
    on_disk(load.checkpoint.value, Floor::read);
    if (load.strict) return;
    payload.bytes = std::min(payload.bytes, sum(model.structure(first(), load.into), whole_bytes));
  }
  void operator()(const auto& /*edit*/) const {
    throw ScenarioError(model.step().where, "a " + payload.op + " step makes no call to time",
                        "move measure to the step under test");
  }
};

// Returns the bytes of host memory that `rank` needs for the step's result, the state called
// `name`. Only tensors whose memory belonged to no state before the step count.
int64_t new_host_bytes(const Model& before, const Model& after, int rank, const std::string& name) {
  const State* result = after.find(rank, name);
  if (result == nullptr || std::holds_alternative<op::Local>(after.step().operation)) return 0;
  std::set<uint64_t> allocated;
  for (const auto& [other, state] : before.states_of(rank)) {
    for (const Tensor& tensor : state->tensors) {
      if (!tensor.is_meta()) allocated.insert(tensor.allocation);
    }
  }
  int64_t bytes = 0;
  for (const Tensor& tensor : result->tensors) {
    if (tensor.device == "cpu" && is_received(after.step(), tensor) &&
        !allocated.contains(tensor.allocation)) {
      bytes += local_bytes(tensor);
    }
  }
  return bytes;
}

}  // namespace

std::vector<Payload> payloads_of(const Case& scenario, const ModelSettings& settings,
                                 const CaseAnalysis& analysis) {
  const LoadedVersions& loaded_versions =
      std::ranges::find(analysis.timelines, 0, &CheckpointTimeline::ends_at)->loaded_versions;
  std::vector<Payload> payloads;
  Model model(scenario, settings);
  for (const Step& step : scenario.steps) {
    if (step.measure.empty()) {
      model.advance(loaded_versions);
      continue;
    }
    if (step.expect.error || step.is_disrupted()) {
      throw ScenarioError(step.where, "a step that is meant to fail cannot be timed",
                          "remove measure");
    }
    const Model before = model.fork();
    const Effect effect = model.advance(loaded_versions);
    const Topology& topology = model.topology();
    Payload& payload =
        payloads.emplace_back(Payload{step.measure, model.steps_taken(), step.op_name(),
                                      topology.ranks, static_cast<int>(topology.members.size())});
    const auto& saving = before.checkpoints.in_flight;
    std::visit(DescribePayload{model, saving.empty() ? "" : saving.front().checkpoint, payload},
               step.operation);
    for (int rank = 0; rank < topology.ranks; ++rank) {
      payload.result_bytes.push_back(new_host_bytes(before, model, rank, effect.state));
    }
  }
  return payloads;
}

}  // namespace harness
