// The model of the steps that act on a training job.
#include "model/training.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "model/generator.h"
#include "model/merge_states.h"
#include "model/number.h"
#include "model/operations.h"
#include "values/text.h"

namespace harness {
namespace {

ContentPtr float_content(const Shape& shape, const std::vector<float>& values) {
  return literal_content(
      shape, find_dtype("float32"),
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

// Returns initial weights between -0.5 and 0.5.
ContentPtr initial_content(const Shape& shape, uint64_t seed) {
  std::vector<float> values(numel(shape));
  for (float& value : values) value = static_cast<float>(mix(seed++) >> 44) * 0x1p-20F - 0.5F;
  return float_content(shape, values);
}

uint64_t name_of(const ContentPtr& content) {
  const TrainedContent* trained = as_trained(content);
  return trained != nullptr ? trained->name : mix(0, content->bytes(0, numel(content->shape)));
}

// Returns the step count in a parameter's optimizer state. The model counts steps itself, so a
// count that it does not know comes from an optimizer that has never stepped, and means 0.
float steps_in(const Job::Tensors& entry) {
  const auto step = entry.find("step");
  if (step == entry.end() || as_trained(step->second) != nullptr) return 0;
  return static_cast<float>(decode(*step->second->dtype, step->second->bytes(0, 1).data()).real);
}

bool gets_gradient(const Job& job, const JobParameter& parameter) {
  return parameter.is_used && !job.frozen.contains(parameter.name);
}

// Returns a hash of everything that the next training step depends on.
uint64_t training_inputs_hash(const Model& model, const Job& job) {
  uint64_t hash = mix(job.position, model.subject());
  const auto add = [&](uint64_t value) { hash = mix(mix(hash) + value); };
  add(job.dropout_seed);
  add(model.topology().members.size());
  add(static_cast<uint64_t>(job.declared->optimizer));
  add(static_cast<uint64_t>(job.declared->parallel));
  for (const double rate : job.lr) add(std::bit_cast<uint64_t>(rate));
  for (const auto& [name, content] : job.weights) add(name_of(content));
  for (const JobParameter& parameter : job_parameters()) {
    add(gets_gradient(job, parameter) ? 1 : 0);
    const auto entry = job.optim.find(parameter.name);
    if (entry == job.optim.end()) continue;
    for (const auto& [key, content] : entry->second) add(name_of(content));
  }
  return hash;
}

void train_once(Model& model, Job& job) {
  const uint64_t hash = training_inputs_hash(model, job);
  for (const JobParameter& parameter : job_parameters()) {
    if (!gets_gradient(job, parameter)) continue;
    const uint64_t name = mix(hash, parameter.name);
    job.weights[parameter.name] = model.trained_content(parameter.shape, name);
    Job::Tensors& entry = job.optim[parameter.name];
    if (counts_steps(*job.declared)) entry["step"] = float_content({}, {steps_in(entry) + 1});
    for (const std::string& key : moment_names(*job.declared)) {
      entry[key] = model.trained_content(parameter.shape, mix(name, key));
    }
  }
  job.weights[kBufferName] = model.trained_content(job_buffer_shape(), hash);
  ++job.position;
  job.dropout_seed = next_dropout_seed(job.dropout_seed);
  if (!job.schedule) return;
  const double factor = std::pow(job.declared->gamma, static_cast<double>(++job.schedule->epoch));
  for (size_t i = 0; i < job.lr.size(); ++i) job.lr[i] = job.schedule->base_lrs[i] * factor;
}

void attach(Job& job) {
  if (job.initial_lr.empty()) job.initial_lr = job.lr;
  job.schedule = {job.position, job.initial_lr};
  const double factor = std::pow(job.declared->gamma, static_cast<double>(job.position));
  for (size_t i = 0; i < job.lr.size(); ++i) job.lr[i] = job.initial_lr[i] * factor;
}

void require_defined(const Job& job, const Name& name) {
  if (job.undefined_since != 0) {
    throw ScenarioError(name.where,
                        fmt::format("the job {} is undefined since step {} failed",
                                    quote(name.value), job.undefined_since),
                        "set its state first, or restart");
  }
}

Job& trainable_job(Model& model, const Name& name) {
  Job& job = whole_job(model, name);
  if (std::ranges::none_of(job_parameters(),
                           [&](const auto& each) { return gets_gradient(job, each); })) {
    throw ScenarioError(name.where, "no parameter of " + quote(name.value) + " gets a gradient",
                        "freeze fewer");
  }
  return job;
}

// Gives each of `ranks` a copy of its part of the job's state, under `name`. In a copy, a tied
// weight is two separate tensors.
void create_copies(Model& model, const Name& job, const std::vector<int>& ranks,
                   const std::string& name, Effect& effect) {
  effect.state = name;
  for (const int rank : ranks) {
    const State state = state_of_job(model, job, rank);
    State copy{.tree = state.tree};
    for_each_leaf(copy.tree, [&](const std::string& /*path*/, Node& leaf) {
      if (!leaf.is_tensor()) return;
      copy.tensors.push_back(state.tensor(leaf));
      leaf = Node::tensor(copy.tensors.size() - 1);
    });
    model.create(rank, name, std::move(copy));
    effect.ranks[rank].gets_result = true;
  }
}

Effect call_job(const Model& model, const Call& call) {
  Effect effect = model.no_effect();
  call_on_members(model, effect, call, {});
  return effect;
}

// Throws unless the rank's own state `from` has all of its part of the job. A rank restores that
// part with no help from the other ranks.
void require_own_part(const Model& model, const Job& job, int rank, const Name& from) {
  const State& given = model.readable(rank, from);
  const State own = rank_state(job, model.topology(), rank, model.device());
  const bool is_whole = std::ranges::none_of(
      given.tensors, [](const Tensor& tensor) { return tensor.sharding.is_sharded(); });
  for_each_leaf(own.tree, [&](const std::string& path, const Node& leaf) {
    const Node* node = find_path(given.tree, path);
    const bool is_unstepped = path.starts_with("optim/state/") &&
                              (!leaf.is_tensor() || !job.optim.contains(split(path, '/').at(2)));
    if (is_unstepped ||
        (node != nullptr && (is_whole || !leaf.is_tensor() ||
                             given.tensor(*node).sharding == own.tensor(leaf).sharding))) {
      return;
    }
    throw ScenarioError(
        from.where,
        fmt::format("on rank {}, {} {}", rank, quote(from.value),
                    node == nullptr ? "has no " + path
                                    : "has " + path + " in a layout that is not the job's"),
        "give every rank the whole state, or its part as get_state gives it");
  });
}

}  // namespace

Job new_job(Model& model, const DeclaredJob& declared) {
  if (declared.is_sharded() && model.topology().mesh.size() != 1) {
    throw ScenarioError(declared.where, "a job under FSDP needs a mesh of one dimension",
                        "remove mesh");
  }
  const uint64_t start = mix(model.history().seed() + model.steps_taken());
  const uint64_t own = mix(start, declared.name);
  const uint64_t seed = declared.seed ? mix(start + *declared.seed) : own;
  Job job{.declared = &declared, .lr = declared.lr, .frozen = declared.frozen};
  job.dropout_seed = static_cast<int64_t>(seed % (INT32_MAX - 1)) + 1;
  job.weights[kBufferName] = initial_content(job_buffer_shape(), seed);
  for (const JobParameter& parameter : job_parameters()) {
    job.weights[parameter.name] = initial_content(parameter.shape, mix(seed, parameter.name));
    Job::Tensors& entry = job.unstepped[parameter.name];
    const uint64_t name = mix(own, parameter.name);
    if (counts_steps(declared)) entry["step"] = model.trained_content({}, name);
    for (const std::string& key : moment_names(declared)) {
      entry[key] = model.trained_content(parameter.shape, mix(name, key));
    }
  }
  if (declared.scheduler) attach(job);
  return job;
}

Job& whole_job(Model& model, const Name& name) {
  Job& job = model.job(name);
  if (!job.received.empty()) {
    std::vector<int> ranks;
    ranks.reserve(job.received.size());
    for (const auto& [rank, replica] : job.received) ranks.push_back(rank);
    throw ScenarioError(name.where,
                        fmt::format("the job {} differs between its ranks since a send to {}",
                                    quote(name.value), show_ranks(ranks)),
                        "a job's ranks train together: send the same state to the others too, or "
                        "broadcast it");
  }
  require_defined(job, name);
  return job;
}

State state_of_job(Model& model, const Name& job, int rank) {
  const Job& replica = model.job(job).replica(rank);
  require_defined(replica, job);
  return rank_state(replica, model.topology(), rank, model.device());
}

RankStates states_of_job(Model& model, const Name& job) {
  RankStates states;
  for (const int rank : model.topology().members) {
    states.emplace_back(rank, std::make_shared<State>(state_of_job(model, job, rank)));
  }
  return states;
}

void restore_on_rank(Model& model, const Name& name, int rank, const State& state,
                     const Name& source) {
  Job& job = model.job(name);
  Job replica = job.replica(rank);
  restore(replica, state, quote(source.value), source.where);
  job.received[rank] = std::make_shared<const Job>(replica);
  const auto has_the_same = [&](int other) {
    Job theirs = job.replica(other);
    theirs.received.clear();
    return theirs == replica;
  };
  if (std::ranges::all_of(model.topology().members, has_the_same)) job = std::move(replica);
}

void expose_job_state(Model& model, Job& job, const std::vector<int>& ranks, bool is_refused,
                      Effect& effect) {
  const std::string& name = job.declared->name;
  effect.state = "";
  if (is_refused || model.step().is_disrupted()) {
    job.undefined_since = model.steps_taken();
    job.received.clear();
    return;
  }
  effect.exposes_job_state = true;
  create_copies(model, {name}, ranks, name, effect);
}

Effect perform(Model& model, const op::Train& train) {
  Job& job = trainable_job(model, train.job);
  Effect effect = call_job(model, train);
  const Job before = job;
  for (int64_t i = 0; i < train.steps.value; ++i) train_once(model, job);
  expose_job_state(model, job, model.topology().members, false, effect);
  for (const JobParameter& parameter : job_parameters()) {
    const std::string& name = parameter.name;
    if (effect.exposes_job_state && gets_gradient(job, parameter) &&
        before.lr[parameter.group] >= kLeastRate) {
      effect.changes.push_back({"model/" + name, before.weights.at(name), job.weights.at(name)});
    }
  }
  return effect;
}

Effect perform(Model& model, const op::Backward& backward) {
  trainable_job(model, backward.job);
  return call_job(model, backward);
}

Effect perform(Model& model, const op::Freeze& freeze) {
  whole_job(model, freeze.job).frozen.insert(freeze.parameter.value);
  return call_job(model, freeze);
}

Effect perform(Model& model, const op::AttachScheduler& attach_scheduler) {
  const Name& name = attach_scheduler.job;
  Job& job = whole_job(model, name);
  if (job.schedule) {
    throw ScenarioError(name.where, "the job " + quote(name.value) + " has its scheduler already",
                        "declare it with scheduler = false");
  }
  attach(job);
  return call_job(model, attach_scheduler);
}

Effect perform(Model& model, const op::GetState& get) {
  model.require_new(get.into);
  Effect effect = call_job(model, get);
  create_copies(model, get.job, model.topology().members, get.into.value, effect);
  return effect;
}

Effect perform(Model& model, const op::SetState& set) {
  Job& job = model.job(set.job);
  Refusals refusals;
  const State whole = merge_states(model, set.from, std::nullopt, refusals);
  if (refusals) {
    throw ScenarioError(
        set.from.where,
        quote(set.from.value) + " cannot be a job's state: " + refusals.first()->reason,
        "give it one that get_state made, or one filled from that");
  }
  restore(job, whole, quote(set.from.value), set.from.where);
  for (const int rank : model.topology().members) require_own_part(model, job, rank, set.from);
  Effect effect = call_job(model, set);
  expose_job_state(model, job, model.topology().members, false, effect);
  return effect;
}

}  // namespace harness
