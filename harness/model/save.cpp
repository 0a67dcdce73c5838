// The steps that change what is on disk.
#include <fmt/format.h>

#include <algorithm>

#include "model/operations.h"
#include "model/training.h"
#include "model/unite.h"
#include "values/text.h"

namespace harness {
namespace {

using enum ErrorKind;

bool holds_shards(const State& state, const Node& node) {
  if (node.is_tensor()) return state.tensor(node).assembled;
  return std::ranges::any_of(node.items, [&](const Node& n) { return holds_shards(state, n); });
}

// Whether DCP gives each of its items a key, rather than one key to the whole.
bool is_entered(const State& state, const Node& node) {
  if (!node.is_sequence()) return node.is_dict();
  const auto opens = [&](const Node& item) { return item.is_tensor() || is_entered(state, item); };
  return node.kind == Node::Kind::list ? std::ranges::any_of(node.items, opens)
                                       : holds_shards(state, node);
}

void refuse_colliding_keys(const State& state, const Node& container, const std::string& prefix,
                           std::set<std::string>& taken, Refusals& refusals) {
  for (size_t i = 0; i < container.items.size(); ++i) {
    const std::string key = prefix + key_text(container.key(i));
    if (is_entered(state, container.items[i])) {
      refuse_colliding_keys(state, container.items[i], key + ".", taken, refusals);
    } else if (!taken.insert(key).second) {
      refusals.add(unsupported, "two leaves have the flat key " + quote(key));
    }
  }
}

void require_not_in_flight(const World& world, const Name& checkpoint) {
  for (const SaveInFlight& other : world.checkpoints.in_flight) {
    if (other.checkpoint != checkpoint.value) continue;
    throw ScenarioError(
        checkpoint.where,
        fmt::format("the async save of step {} is still under way", other.version.id.saved_at),
        "put a wait step before this one");
  }
}

// The versions of a checkpoint that a step of the harness's own is about to change.
std::vector<CheckpointVersion>& versions_at_rest(World& world, const Name& name) {
  require_not_in_flight(world, name);
  const auto found = world.checkpoints.versions.find(name.value);
  if (found == world.checkpoints.versions.end() || !found->second.back().state) {
    throw ScenarioError(name.where, never_saved(world, name.value), "save it first");
  }
  return found->second;
}

// From here on, the checkpoint may hold the new version or what it held before.
void begin_writing(World& world, const SaveInFlight& save) {
  if (save.refusals) return;
  std::vector<CheckpointVersion>& versions = world.checkpoints.versions[save.checkpoint];
  if (versions.empty()) versions.emplace_back();
  versions.push_back(save.version);
}

void finish_writing(World& world, const SaveInFlight& save) {
  if (save.refusals) return;
  std::vector<CheckpointVersion>& versions = world.checkpoints.versions.at(save.checkpoint);
  versions.back().id.finished_at = world.steps_taken();
  if (!world.step().is_disrupted()) versions.erase(versions.begin(), versions.end() - 1);
}

}  // namespace

Effect perform(World& world, const op::Save& save) {
  require_not_in_flight(world, save.checkpoint);
  const bool is_job = world.jobs().contains(save.from.value);
  Call call{.function = save.async ? "save_async" : "save", .checkpoint = save.checkpoint.value};
  (is_job ? call.job : call.from) = save.from.value;
  if (save.replicas_from) call.replicas_from = world.topology().member(*save.replicas_from);
  SaveInFlight saving{save.checkpoint.value, {.id = {world.steps_taken()}}};
  State united = is_job
                     ? unite(states_of_job(world, save.from), call.replicas_from, saving.refusals)
                     : unite(world, save.from, call.replicas_from, saving.refusals);
  std::set<std::string> taken;
  // Under may_refuse, a subject whose format has room for both keys may keep them.
  if (!world.step().expect.may_refuse)
    refuse_colliding_keys(united, united.tree, "", taken, saving.refusals);
  saving.version.state = std::make_shared<const State>(std::move(united));

  const bool goes_on = save.async && !save.waits_at_once;
  Effect effect = world.no_effect();
  call_on_members(world, effect, call, goes_on ? Refusals() : saving.refusals);
  begin_writing(world, saving);
  if (goes_on) {
    world.checkpoints.in_flight.push_back(std::move(saving));
  } else {
    finish_writing(world, saving);
  }
  return effect;
}

Effect perform(World& world, const op::Wait& /*wait*/) {
  std::vector<SaveInFlight>& in_flight = world.checkpoints.in_flight;
  if (in_flight.empty()) {
    throw ScenarioError(world.step().where, "no async save is under way at this step",
                        "give the save before it async = true, or remove the step");
  }
  const SaveInFlight saving = in_flight.front();
  in_flight.erase(in_flight.begin());
  Effect effect = world.no_effect();
  call_on_members(world, effect, {.function = "wait", .checkpoint = saving.checkpoint},
                  saving.refusals);
  finish_writing(world, saving);
  return effect;
}

Effect perform(World& world, const op::Corrupt& corrupt) {
  const Name& name = corrupt.checkpoint;
  std::vector<CheckpointVersion>& versions = versions_at_rest(world, name);
  if (versions.size() > 1) {
    throw ScenarioError(name.where, "the last save of " + quote(name.value) + " was interrupted",
                        "damage a checkpoint whose contents are certain");
  }
  CheckpointVersion& version = versions[0];
  const auto has_data = [](const Tensor& tensor) { return numel(tensor.shape) > 0; };
  if (!corrupt.in_index && !corrupt.sweeps && corrupt.how == op::Corrupt::How::flip_bit &&
      std::ranges::none_of(version.state->tensors, has_data)) {
    throw ScenarioError(name.where, quote(name.value) + " has no tensor data to damage",
                        "save a tensor that has elements");
  }
  const bool is_gone = corrupt.in_index && corrupt.how == op::Corrupt::How::remove;
  (corrupt.in_index ? version.damaged_index : version.damaged_data) =
      Refusal{is_gone ? not_found : ErrorKind::corrupt,
              fmt::format("step {} {} its {}", world.steps_taken(), is_gone ? "deleted" : "damaged",
                          corrupt.in_index ? "index" : "data")};
  return world.no_effect();
}

Effect perform(World& world, const op::Move& move) {
  auto& all = world.checkpoints.versions;
  std::vector<CheckpointVersion> versions = versions_at_rest(world, move.checkpoint);
  for (const auto& [name, others] : all) {
    const std::string& place = move.into.value;
    if (!(name + "/").starts_with(place + "/") && !place.starts_with(name + "/")) continue;
    throw ScenarioError(move.into.where, "the checkpoint " + quote(name) + " is in the way",
                        "use a new name");
  }
  all.erase(move.checkpoint.value);
  all[move.into.value] = std::move(versions);
  return world.no_effect();
}

}  // namespace harness
