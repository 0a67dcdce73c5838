#include "model/job.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/equality.h"
#include "values/text.h"

namespace harness {
namespace {

using Kind = Node::Kind;
using Optimizer = DeclaredJob::Optimizer;

Node real(double value) {
  return {.kind = Kind::real, .real = value};
}
Node flag(bool value) {
  return {Kind::boolean, value ? 1 : 0};
}

Node dict(std::vector<std::pair<std::string, Node>> items) {
  Node node{.kind = Kind::dict};
  for (auto& item : items) node.add(item.first, std::move(item.second));
  return node;
}

// Returns one entry of the optimizer's `param_groups`, with the keys that PyTorch 2.14 gives it.
Node parameter_group(const Job& job, size_t index) {
  constexpr std::array<double, kParameterGroups> kWeightDecay = {0.05, 0};
  Node group = dict({{"lr", real(job.lr[index])},
                     {"weight_decay", real(kWeightDecay.at(index))},
                     {"maximize", flag(false)},
                     {"foreach", {}},
                     {"differentiable", flag(false)},
                     {"fused", {}}});
  if (job.declared->optimizer == Optimizer::sgd) {
    group.add("momentum", real(0.9));
    group.add("dampening", real(0));
    group.add("nesterov", flag(false));
  } else {
    group.add("betas", {.kind = Kind::tuple, .items = {real(0.9), real(0.99)}});
    group.add("eps", real(1e-8));
    group.add("amsgrad", flag(false));
    group.add("capturable", flag(false));
    group.add("decoupled_weight_decay", flag(job.declared->optimizer == Optimizer::adamw));
  }
  if (!job.initial_lr.empty()) group.add("initial_lr", real(job.initial_lr[index]));
  Node names{.kind = Kind::list};
  for (const JobParameter& parameter : job_parameters()) {
    if (parameter.group == index)
      names.items.push_back({.kind = Kind::text, .text = parameter.name});
  }
  group.add("params", std::move(names));
  return group;
}

// Gives a tensor its layout and device. `key` is the last key of the tensor's path.
using Place = std::function<void(const std::string& key, Tensor& tensor)>;

State state_with(const Job& job, const std::map<std::string, Job::Tensors>& optim,
                 const Place& place) {
  State state;
  const auto add = [&](const Job::Tensors& tensors) {
    Node node{.kind = Kind::dict};
    for (const auto& [key, content] : tensors) {
      node.add(key, Node::tensor(state.tensors.size()));
      place(key, state.tensors.emplace_back(Tensor{content->shape, content->dtype, "cpu",
                                                   Sharding::whole(content->shape), content}));
    }
    return node;
  };
  Node weights = add(job.weights);
  if (job.declared->tied)
    weights.add(kTiedName, Node(*find_path(weights, job_parameters()[0].name)));
  Node entries{.kind = Kind::dict};
  for (const auto& [name, tensors] : optim) entries.add(name, add(tensors));
  state.tree = dict({{"model", weights},
                     {"optim", dict({{"state", entries}, {"param_groups", parameter_groups(job)}})},
                     {"data", dict({{"position", {Kind::integer, job.position}}})},
                     {"rng", dict({{"seed", {Kind::integer, job.dropout_seed}}})}});
  if (job.schedule) {
    Node rates{.kind = Kind::list};
    for (const double rate : job.schedule->base_lrs) rates.items.push_back(real(rate));
    state.tree.add(
        "sched", dict({{"last_epoch", {Kind::integer, job.schedule->epoch}}, {"base_lrs", rates}}));
  }
  return state;
}

// Each `take` sets `value` from the leaf at `path`. It leaves `value` alone if the state has no
// suitable leaf there.

void take(const State& state, const std::string& path, ContentPtr& value) {
  const Node* node = find_path(state.tree, path);
  if (node == nullptr || !node->is_tensor()) return;
  const ContentPtr& content = state.tensor(*node).content;
  if (content->shape == value->shape && content->dtype == value->dtype) value = content;
}

void take(const State& state, const std::string& path, double& value) {
  const Node* node = find_path(state.tree, path);
  if (node != nullptr && node->kind == Kind::real && node->real >= 0) value = node->real;
}

void take(const State& state, const std::string& path, int64_t& value) {
  const Node* node = find_path(state.tree, path);
  if (node != nullptr && node->kind == Kind::integer && node->integer >= 0 &&
      node->integer <= INT32_MAX) {
    value = node->integer;
  }
}

// Adds to the dict `to` of `state` the keys that only the dict `from` of `source` has.
void add_missing_keys(const State& source, const Node& from, State& state, Node& to) {
  const ItemIndex index(to);
  for (size_t i = 0; i < from.items.size(); ++i) {
    if (from.keys[i] == Key("optim")) continue;
    if (const auto position = index.find(from.keys[i])) {
      if (from.items[i].is_dict() && to.items[*position].is_dict())
        add_missing_keys(source, from.items[i], state, to.items[*position]);
      continue;
    }
    to.add(from.keys[i], from.items[i]);
    for_each_leaf(to.items.back(), [&](const std::string& /*path*/, Node& leaf) {
      if (!leaf.is_tensor()) return;
      state.tensors.push_back(source.tensor(leaf));
      leaf = Node::tensor(state.tensors.size() - 1);
    });
  }
}

}  // namespace

std::vector<std::string> moment_names(const DeclaredJob& job) {
  if (job.optimizer == Optimizer::sgd) return {"momentum_buffer"};
  return {"exp_avg", "exp_avg_sq"};
}

bool counts_steps(const DeclaredJob& job) {
  return job.optimizer != Optimizer::sgd;
}

std::map<std::string, int> zero_owners(size_t members) {
  std::vector<JobParameter> parameters = job_parameters();
  std::ranges::stable_sort(parameters, {}, [](const JobParameter& parameter) {
    return std::pair(parameter.group, -numel(parameter.shape));
  });
  std::vector<int64_t> loads(members);
  std::map<std::string, int> owners;
  for (const JobParameter& parameter : parameters) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += numel(parameter.shape);
    owners[parameter.name] = static_cast<int>(lightest - loads.begin());
  }
  return owners;
}

Node parameter_groups(const Job& job) {
  Node groups{.kind = Kind::list};
  for (size_t i = 0; i < kParameterGroups; ++i) groups.items.push_back(parameter_group(job, i));
  return groups;
}

State whole_state(const Job& job) {
  return state_with(job, job.optim, [](const std::string& /*key*/, Tensor& /*tensor*/) {});
}

State rank_state(const Job& job, const Topology& topology, int rank, const std::string& device) {
  const std::map<std::string, int> owners = zero_owners(topology.members.size());
  const auto is_elsewhere = [&](const auto& entry) {
    return job.declared->parallel == DeclaredJob::Parallel::zero &&
           owners.at(entry.first) != topology.position(rank);
  };
  auto optim = job.optim;
  std::erase_if(optim, is_elsewhere);
  if (optim.empty()) {
    optim = job.unstepped;
    std::erase_if(optim, [&](const auto& entry) {
      return is_elsewhere(entry) || job.frozen.contains(entry.first);
    });
  }
  const Layout rows{Layout::Kind::mesh, {{Placement::Kind::shard}}, {}, job.declared->where};
  return state_with(job, optim, [&](const std::string& key, Tensor& tensor) {
    if (key == "step") return;
    tensor.device = device;
    if (job.declared->is_sharded() && key != kBufferName)
      tensor.sharding = shard(tensor.shape, rows, topology, rank);
  });
}

State completed_from(const Job& job, State state) {
  const State present = whole_state(job);
  add_missing_keys(present, present.tree, state, state.tree);
  return state;
}

void restore(Job& job, const State& state, const std::string& what, Location where) {
  for (auto& [name, content] : job.weights) take(state, "model/" + name, content);
  job.optim.clear();
  for (const auto& [name, tensors] : job.unstepped) {
    if (find_path(state.tree, "optim/state/" + name) == nullptr) continue;
    for (auto& [key, content] : job.optim[name] = tensors) {
      take(state, fmt::format("optim/state/{}/{}", name, key), content);
    }
  }
  const bool has_initial_lr = find_path(state.tree, "optim/param_groups/0/initial_lr") != nullptr;
  job.initial_lr.assign(has_initial_lr ? kParameterGroups : 0, 0);
  for (size_t i = 0; i < kParameterGroups; ++i) {
    take(state, fmt::format("optim/param_groups/{}/lr", i), job.lr[i]);
    if (has_initial_lr)
      take(state, fmt::format("optim/param_groups/{}/initial_lr", i), job.initial_lr[i]);
    if (job.schedule) take(state, fmt::format("sched/base_lrs/{}", i), job.schedule->base_lrs[i]);
  }
  if (job.schedule) take(state, "sched/last_epoch", job.schedule->epoch);
  take(state, "data/position", job.position);
  take(state, "rng/seed", job.dropout_seed);
  job.undefined_since = 0;
  job.received.clear();

  // Anything that could not be taken above now shows as a difference from `state`.
  for (const Difference& difference : differences(whole_state(job), state)) {
    if (!job.schedule && difference.path == "sched") continue;
    const bool breaks_tie =
        job.declared->tied && difference.path == std::string("model/") + kTiedName;
    throw ScenarioError(
        where,
        fmt::format("{} does not fit the job {}: {}: {}", what, quote(job.declared->name),
                    difference.path, difference.text),
        breaks_tie ? "this job ties it to embed.weight, so the state must have both, with one value"
                   : "give it the state of a job with the same optimizer and ties, and with a "
                     "scheduler if this one has one");
  }
}

}  // namespace harness
