// The model of the steps that change what is on disk: save, wait, corrupt and move.
#include <fmt/format.h>

#include <algorithm>

#include "model/operations.h"
#include "model/training.h"
#include "values/text.h"

namespace harness {
namespace {

using enum ErrorKind;

bool holds_shards(const State& state, const Node& node) {
  if (node.is_tensor()) return state.tensor(node).assembled;
  return std::ranges::any_of(node.items, [&](const Node& n) { return holds_shards(state, n); });
}

// Whether DCP's flattening gives each item of this node a key, rather than one key to the node.
bool is_flattened(const State& state, const Node& node) {
  if (!node.is_sequence()) return node.is_dict();
  const auto opens = [&](const Node& item) {
    return item.is_tensor() || is_flattened(state, item);
  };
  return node.kind == Node::Kind::list ? std::ranges::any_of(node.items, opens)
                                       : holds_shards(state, node);
}

void refuse_colliding_keys(const State& state, const Node& container, const std::string& prefix,
                           std::set<std::string>& taken, Refusals& refusals) {
  for (size_t i = 0; i < container.items.size(); ++i) {
    const std::string key = prefix + key_text(container.key(i));
    if (is_flattened(state, container.items[i])) {
      refuse_colliding_keys(state, container.items[i], key + ".", taken, refusals);
    } else if (!taken.insert(key).second) {
      refusals.add(unsupported, "two leaves have the flat key " + quote(key));
    }
  }
}

void refuse_colliding_keys(const State& state, Refusals& refusals) {
  std::set<std::string> taken;
  refuse_colliding_keys(state, state.tree, "", taken, refusals);
}

void require_not_in_flight(const Model& model, const Name& checkpoint) {
  for (const SaveInFlight& other : model.checkpoints.in_flight) {
    if (other.checkpoint != checkpoint.value) continue;
    throw ScenarioError(
        checkpoint.where,
        fmt::format("the async save of step {} is still under way", other.version.id.saved_at),
        "put a wait step before this one");
  }
}

// Returns the versions of a checkpoint that a `corrupt` or `move` step is about to change. Throws
// if the checkpoint has not been saved, or is still being saved.
std::vector<CheckpointVersion>& versions_to_modify(Model& model, const Name& name) {
  require_not_in_flight(model, name);
  const auto found = model.checkpoints.versions.find(name.value);
  if (found == model.checkpoints.versions.end() || !found->second.back().state) {
    throw ScenarioError(name.where, never_saved(model, name.value), "save it first");
  }
  return found->second;
}

// From here on, the checkpoint may hold either the new version or what it held before.
void begin_writing(Model& model, const SaveInFlight& save) {
  if (save.refusals) return;
  std::vector<CheckpointVersion>& versions = model.checkpoints.versions[save.checkpoint];
  if (versions.empty()) versions.emplace_back();
  versions.push_back(save.version);
}

// Leaves only the new version, unless a fault may have interrupted the save.
void finish_writing(Model& model, const SaveInFlight& save) {
  if (save.refusals) return;
  std::vector<CheckpointVersion>& versions = model.checkpoints.versions.at(save.checkpoint);
  versions.back().id.finished_at = model.steps_taken();
  if (!model.step().is_disrupted()) versions.erase(versions.begin(), versions.end() - 1);
}

}  // namespace

Effect perform(Model& model, const op::Save& save) {
  require_not_in_flight(model, save.checkpoint);
  const bool is_job = model.jobs().contains(save.from.value);
  call::Save call{.checkpoint = save.checkpoint.value};
  (is_job ? call.job : call.from) = save.from.value;
  if (save.replicas_from) call.replicas_from = model.topology().member(*save.replicas_from);
  SaveInFlight saving{save.checkpoint.value, {.id = {model.steps_taken()}}};
  if (!save.keep_per_rank.empty()) {
    std::vector<std::string>& patterns = call.keep_per_rank.emplace();
    for (const Name& pattern : save.keep_per_rank) patterns.push_back(pattern.value);
  }
  SavedStates saved =
      split_and_merge(is_job ? states_of_job(model, save.from) : model.on_all_members(save.from),
                      save.keep_per_rank, call.replicas_from, saving.refusals);
  // Under may_refuse, a subject whose format has room for both keys may keep them.
  if (!model.step().expect.may_refuse) {
    refuse_colliding_keys(saved.shared, saving.refusals);
    for (const State& own : saved.own) refuse_colliding_keys(own, saving.refusals);
  }
  saving.version.state = std::make_shared<const SavedStates>(std::move(saved));

  const bool stays_in_flight = save.async && !save.waits_at_once;
  Effect effect = model.no_effect();
  call_on_members(model, effect, save.async ? Call(call::SaveAsync{call}) : Call(call),
                  stays_in_flight ? Refusals() : saving.refusals);
  begin_writing(model, saving);
  if (stays_in_flight) {
    model.checkpoints.in_flight.push_back(std::move(saving));
  } else {
    finish_writing(model, saving);
  }
  return effect;
}

Effect perform(Model& model, const op::Wait& /*wait*/) {
  std::vector<SaveInFlight>& in_flight = model.checkpoints.in_flight;
  if (in_flight.empty()) {
    throw ScenarioError(model.step().where, "no async save is under way at this step",
                        "give the save before it async = true, or remove the step");
  }
  const SaveInFlight saving = in_flight.front();
  in_flight.erase(in_flight.begin());
  Effect effect = model.no_effect();
  call_on_members(model, effect, call::Wait{saving.checkpoint}, saving.refusals);
  finish_writing(model, saving);
  return effect;
}

Effect perform(Model& model, const op::Corrupt& corrupt) {
  const Name& name = corrupt.checkpoint;
  std::vector<CheckpointVersion>& versions = versions_to_modify(model, name);
  if (versions.size() > 1) {
    throw ScenarioError(name.where, "the last save of " + quote(name.value) + " was interrupted",
                        "damage a checkpoint whose contents are certain");
  }
  CheckpointVersion& version = versions[0];
  const auto has_data = [](const Tensor& tensor) { return numel(tensor.shape) > 0; };
  if (!corrupt.in_index() && !corrupt.sweeps() && corrupt.how == op::Corrupt::How::flip_bit &&
      std::ranges::none_of(version.state->all_tensors().tensors, has_data)) {
    throw ScenarioError(name.where, quote(name.value) + " has no tensor data to damage",
                        "save a tensor that has elements");
  }
  const bool is_gone = corrupt.in_index() && corrupt.how == op::Corrupt::How::remove;
  (corrupt.in_index() ? version.damaged_index : version.damaged_data) =
      Refusal{is_gone ? not_found : ErrorKind::corrupt,
              fmt::format("step {} {} its {}", model.steps_taken(), is_gone ? "deleted" : "damaged",
                          corrupt.in_index() ? "index" : "data")};
  return model.no_effect();
}

Effect perform(Model& model, const op::Move& move) {
  auto& all = model.checkpoints.versions;
  std::vector<CheckpointVersion> versions = versions_to_modify(model, move.checkpoint);
  for (const auto& [name, others] : all) {
    const std::string& place = move.into.value;
    if (!(name + "/").starts_with(place + "/") && !place.starts_with(name + "/")) continue;
    throw ScenarioError(move.into.where, "the checkpoint " + quote(name) + " is in the way",
                        "use a new name");
  }
  all.erase(move.checkpoint.value);
  all[move.into.value] = std::move(versions);
  return model.no_effect();
}

}  // namespace harness
