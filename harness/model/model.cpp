#include "model/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/buffers.h"
#include "model/declare.h"
#include "model/generator.h"
#include "model/operations.h"
#include "model/training.h"
#include "scenario/limits.h"
#include "values/text.h"

namespace harness {
namespace {

bool same_values(const State& a, const State& b) {
  return same(a.tree, b.tree) &&
         std::ranges::equal(a.tensors, b.tensors, {}, &Tensor::content, &Tensor::content);
}

// Whether the case casts or trains. Neither has a defined result for the largest values, so such a
// case needs moderate ones.
bool computes_with_values(const Case& scenario) {
  return !scenario.jobs.empty() || std::ranges::any_of(scenario.steps, [](const Step& step) {
    const auto* load = std::get_if<op::Load>(&step.operation);
    const auto* reshard = std::get_if<op::Reshard>(&step.operation);
    return (load != nullptr && load->cast) || (reshard != nullptr && reshard->cast);
  });
}

}  // namespace

Model::Model(const Case& scenario, ModelSettings settings)
    : case_(scenario),
      settings_(std::move(settings)),
      history_(mix(settings_.seed, scenario.name), computes_with_values(scenario)) {
  restart({scenario.topology});
}

void Model::restart(const op::Restart& restart) {
  std::map<std::string, RankStates> lost;
  for (int rank = 0; rank < std::ssize(states_); ++rank) {
    for (const auto& [name, state] : states_[rank]) lost[name].emplace_back(rank, state);
  }
  for (auto& [name, states] : lost) {
    const auto is_retired = [](const auto& held) { return held.second->retired_by != 0; };
    before_restart_.erase(name);
    if (std::ranges::none_of(states, is_retired)) before_restart_[name] = std::move(states);
  }
  if (restart.subject) subject_ = restart.subject->value;
  topology_ = topology_.changed(restart.topology);
  states_.assign(topology_.ranks, {});
  checkpoints.in_flight.clear();
  declare_states();
  for (const DeclaredJob& declared : case_.jobs) jobs_[declared.name] = new_job(*this, declared);
}

void Model::declare_states() {
  double nodes = 0;
  for (const DeclaredState& declared : case_.states) {
    nodes += node_count(declared.root) * static_cast<double>(topology_.members.size());
    if (nodes > limits::kNodes) {
      throw ScenarioError(declared.root.where, "the states have too many leaves, or too much text",
                          fmt::format("the limit is {} nodes over all ranks", limits::kNodes));
    }
  }
  declaration_errors_.clear();
  for (const DeclaredState& declared : case_.states) {
    FreshValues fresh = fresh_values(declared.name);
    try {
      const auto submesh = case_.submeshes.find(declared.name);
      const Topology holders =
          submesh == case_.submeshes.end() ? topology_ : topology_.narrowed(submesh->second);
      std::vector<State> states = declare(declared, holders, settings_.device, fresh);
      for (size_t i = 0; i < states.size(); ++i) {
        history_.record(states[i], {declared.name, step_, holders.members[i]});
        create(holders.members[i], declared.name, std::move(states[i]));
      }
      ever_declared_.insert(declared.name);
    } catch (const ScenarioError& error) {
      // The state may be meant for the ranks before or after a restart, so the error is kept until
      // the state is used or the case ends.
      declaration_errors_.emplace(declared.name, error);
    }
  }
}

void Model::check_all_declared() const {
  for (const auto& [name, error] : declaration_errors_) {
    if (!ever_declared_.contains(name)) throw ScenarioError(error);
  }
}

Model Model::fork() const {
  Model copy(*this);
  // Two names for one state must also share one state in the copy.
  std::map<const State*, std::shared_ptr<State>> copies;
  for (NamedStates& states_of : copy.states_) {
    for (auto& [name, state] : states_of) {
      std::shared_ptr<State>& own = copies[state.get()];
      if (!own) own = std::make_shared<State>(*state);
      state = own;
    }
  }
  return copy;
}

Effect Model::advance(const LoadedVersions& loaded_versions) {
  const Step& step = case_.steps.at(step_++);
  loaded_version_ =
      loaded_versions.contains(step_) ? std::optional(loaded_versions.at(step_)) : std::nullopt;
  for (const auto& [name, job] : jobs_) {
    for (const int rank : topology_.members) forget(rank, name);
  }
  Effect effect =
      std::visit([&](const auto& operation) { return perform(*this, operation); }, step.operation);
  if (jobs_.contains(effect.state) && !effect.exposes_job_state) {
    throw ScenarioError(
        step.where,
        quote(effect.state) + " is a job, and cannot be the result of a " + step.op_name(),
        "use another name, then set_state");
  }
  expect_fault_errors(*this, effect);
  for (int rank = 0; rank < topology_.ranks; ++rank) {
    if (const State* state = find(rank, effect.state)) {
      history_.record(*state, {effect.state, step_, rank});
    }
  }
  return effect;
}

Effect Model::no_effect(const std::string& state) const {
  return {state, std::vector<RankEffect>(topology_.ranks)};
}

const State* Model::find(int rank, const std::string& name) const {
  const auto found = states_[rank].find(name);
  return found == states_[rank].end() ? nullptr : found->second.get();
}

std::vector<int> Model::holders(const Name& name) const {
  std::vector<int> ranks;
  std::set<std::string> names;
  for (const int rank : topology_.members) {
    if (find(rank, name.value) != nullptr) ranks.push_back(rank);
    for (const auto& held : states_[rank]) names.insert(held.first);
  }
  if (!ranks.empty()) return ranks;
  if (jobs_.contains(name.value)) {
    throw ScenarioError(name.where, quote(name.value) + " is a job, not a state",
                        "take its state with get_state");
  }
  if (declaration_errors_.contains(name.value))
    throw ScenarioError(declaration_errors_.at(name.value));
  throw ScenarioError(name.where, "there is no state " + quote(name.value) + " at this step",
                      names.empty() ? "declare it under [state." + name.value + "]"
                                    : suggest(name.value, {names.begin(), names.end()}));
}

const State& Model::structure(int rank, const Name& name) const {
  if (const State* state = find(rank, name.value)) return *state;
  throw ScenarioError(name.where,
                      fmt::format("rank {} has no state {} at this step", rank, quote(name.value)),
                      "it is only on " + show_ranks(holders(name)));
}

const State& Model::readable(int rank, const Name& name) const {
  const State& state = structure(rank, name);
  if (state.retired_by != 0) {
    throw ScenarioError(name.where,
                        fmt::format("the values of {} are undefined on rank {} since step {}",
                                    quote(name.value), rank, state.retired_by),
                        "that step changed a state with which it may share memory; "
                        "read it before, or make it again");
  }
  return state;
}

void Model::require_new(const Name& name) const {
  for (const int rank : topology_.members) {
    if (find(rank, name.value) != nullptr) {
      throw ScenarioError(name.where, "the state " + quote(name.value) + " already exists",
                          "this operation cannot fill in place: use a new name, or drop it first");
    }
  }
}

bool Model::exists(const std::string& name) const {
  return std::ranges::any_of(states_, [&](const NamedStates& held) { return held.contains(name); });
}

RankStates Model::states_named(const Name& name) const {
  RankStates states;
  for (const int rank : holders(name)) {
    readable(rank, name);
    states.emplace_back(rank, states_[rank].at(name.value));
  }
  return states;
}

RankStates Model::on_all_members(const Name& name) const {
  for (const int rank : topology_.members) readable(rank, name);
  return states_named(name);
}

const RankStates* Model::before_restart(const std::string& name) const {
  const auto found = before_restart_.find(name);
  return found == before_restart_.end() ? nullptr : &found->second;
}

Job& Model::job(const Name& name) {
  if (const auto found = jobs_.find(name.value); found != jobs_.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(jobs_.size());
  for (const auto& [each, job] : jobs_) names.push_back(each);
  throw ScenarioError(
      name.where, "there is no job " + quote(name.value),
      names.empty() ? "declare it under [job." + name.value + "]" : suggest(name.value, names));
}

ContentPtr Model::trained_content(const Shape& shape, uint64_t name) {
  ContentPtr& content = trained_contents_[name];
  if (!content) content = std::make_shared<TrainedContent>(shape, name, step_, settings_.trained);
  return content;
}

void Model::allocate(State& state) {
  for (Tensor& tensor : state.tensors) {
    if (tensor.allocation == 0) tensor.allocation = ++last_id_;
  }
}

void Model::create(int rank, const std::string& name, State state, const State* may_share_with) {
  for (Tensor& tensor : state.tensors) tensor.allocation = 0;
  allocate(state);
  state.alias_group = may_share_with != nullptr ? may_share_with->alias_group : ++last_id_;
  state.retired_by = 0;
  states_[rank][name] = std::make_shared<State>(std::move(state));
}

void Model::relocate(int rank, const std::string& name) {
  State& state = *states_[rank].at(name);
  for (Tensor& tensor : state.tensors) tensor.allocation = ++last_id_;
  lay_out(state);
}

void Model::retire(int rank, const std::string& name) {
  const uint64_t alias_group = states_[rank].at(name)->alias_group;
  for (const auto& [other_name, other] : states_[rank]) {
    if (other->alias_group == alias_group) other->retired_by = step_;
  }
}

void Model::alias(int rank, const std::string& name, const std::string& existing) {
  states_[rank][name] = states_[rank].at(existing);
}

void Model::update(int rank, const std::string& name, State state, bool partly) {
  State& held = *states_[rank].at(name);
  if (held.retired_by != 0 || !same_values(held, state)) {
    for (const auto& [other_name, other] : states_[rank]) {
      if (other.get() != &held && other->alias_group == held.alias_group) other->retired_by = step_;
    }
  }
  allocate(state);
  state.retired_by = partly ? held.retired_by : 0;
  held.before.reset();
  state.before = std::make_shared<const State>(std::move(held));
  held = std::move(state);
}

}  // namespace harness
