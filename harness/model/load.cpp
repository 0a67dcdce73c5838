// Loading a checkpoint, which may be missing, damaged, or one of several versions.
#include <fmt/format.h>

#include <algorithm>

#include "model/match.h"
#include "model/operations.h"
#include "model/training.h"
#include "values/text.h"

namespace harness {
namespace {

// Once a load has shown what the checkpoint holds, only a save under way can still replace that.
CheckpointVersion find_version(World& world, const std::string& name, Effect& effect) {
  const auto found = world.checkpoints.versions.find(name);
  if (found == world.checkpoints.versions.end()) return {};
  std::vector<CheckpointVersion>& versions = found->second;
  if (versions.size() == 1) return versions[0];
  for (const CheckpointVersion& version : versions) effect.versions.push_back(version.id);
  const int chosen = world.discovery().value_or(versions.back().id.saved_at);
  std::erase_if(versions, [&](const CheckpointVersion& version) {
    return version.id.saved_at != chosen &&
           std::ranges::none_of(world.checkpoints.in_flight, [&](const SaveInFlight& save) {
             return save.version.id.saved_at == version.id.saved_at;
           });
  });
  return versions.at(0);
}

// By member.
std::vector<State> results_of(const World& world, const op::Load& load, const State& saved,
                              Refusals& refusals) {
  std::vector<State> results;
  Match match(saved, {load.strict, load.cast, world.device(), load.into.where}, refusals);
  bool all_claimed = false;
  for (const int rank : world.topology().members) {
    const State* target = world.find(rank, load.into.value);
    results.push_back(target != nullptr ? match.fill(*target) : saved);
    if (target != nullptr) continue;
    for (Tensor& tensor : results.back().tensors) tensor.device = world.device();
    all_claimed = true;
  }
  if (!all_claimed) match.refuse_unexpected_keys();
  return results;
}

}  // namespace

Effect perform(World& world, const op::Load& load) {
  const std::vector<int>& members = world.topology().members;
  const std::string& name = load.checkpoint.value;
  const std::string& into = load.into.value;
  Effect effect = world.no_effect(into);
  const CheckpointVersion version = find_version(world, name, effect);
  // Under may_refuse, a subject that still finds the right values may return them.
  const bool minds_damage = !world.step().expect.may_refuse;

  Refusals refusals;
  std::vector<State> results;
  if (!version.state) {
    refusals.add(ErrorKind::not_found, world.checkpoints.versions.contains(name)
                                           ? "no save of " + quote(name) + " has finished"
                                           : never_saved(world, name));
  } else if (minds_damage && version.damaged_index) {
    refusals.add(version.damaged_index->kind, version.damaged_index->reason);
  } else {
    results = results_of(world, load, *version.state, refusals);
    if (minds_damage && version.damaged_data) {
      refusals.add(version.damaged_data->kind, version.damaged_data->reason);
    }
  }

  const bool is_job = world.jobs().contains(into);
  Call call{.function = "load", .checkpoint = name, .strict = load.strict, .cast = load.cast};
  (is_job ? call.job : call.into) = into;
  call_on_members(world, effect, call, refusals);
  for (const int rank : members) {
    Invocation& invocation = effect.ranks[rank].calls.back();
    invocation.reads_damage = version.damaged_index || version.damaged_data;
    invocation.finds_first_save_unfinished = !version.state &&
                                             world.checkpoints.versions.contains(name) &&
                                             world.find(rank, into) != nullptr;
  }
  if (is_job) {
    Job& job = world.job(load.into);
    if (!refusals)
      restore(job, *version.state, "the checkpoint " + quote(name), load.checkpoint.where);
    show_job(world, job, static_cast<bool>(refusals), effect);
    return effect;
  }
  for (size_t i = 0; i < members.size(); ++i) {
    effect.ranks[members[i]].gets_result = true;
    if (refusals) continue;
    if (world.find(members[i], into) != nullptr) {
      world.update(members[i], into, std::move(results[i]), !load.strict);
    } else {
      world.create(members[i], into, std::move(results[i]));
    }
  }
  return effect;
}

}  // namespace harness
