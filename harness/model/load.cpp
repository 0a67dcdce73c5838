// The model of a load, whose checkpoint may be missing, damaged, or one of several versions.
#include <fmt/format.h>

#include <algorithm>

#include "model/match.h"
#include "model/operations.h"
#include "model/training.h"
#include "values/text.h"

namespace harness {
namespace {

// Returns the version that this load finds. If there are several, lists them in `effect` and
// forgets the others, because the load shows which is on disk. Only the version of a save that is
// still under way is kept, since it may yet replace the one found.
CheckpointVersion find_version(Model& model, const std::string& name, Effect& effect) {
  const auto found = model.checkpoints.versions.find(name);
  if (found == model.checkpoints.versions.end()) return {};
  std::vector<CheckpointVersion>& versions = found->second;
  if (versions.size() == 1) return versions[0];
  for (const CheckpointVersion& version : versions) effect.versions.push_back(version.id);
  const int chosen = model.loaded_version().value_or(versions.back().id.saved_at);
  std::erase_if(versions, [&](const CheckpointVersion& version) {
    return version.id.saved_at != chosen &&
           std::ranges::none_of(model.checkpoints.in_flight, [&](const SaveInFlight& save) {
             return save.version.id.saved_at == version.id.saved_at;
           });
  });
  return versions.at(0);
}

// Returns each member's state after the load, in the members' order.
std::vector<State> results_of(const Model& model, const op::Load& load, const State& saved,
                              Refusals& refusals) {
  std::vector<State> results;
  Match match(saved, {load.strict, load.cast, model.device(), load.into.where}, refusals);
  bool all_claimed = false;
  for (const int rank : model.topology().members) {
    const State* target = model.find(rank, load.into.value);
    results.push_back(target != nullptr ? match.fill(*target) : saved);
    if (target != nullptr) continue;
    for (Tensor& tensor : results.back().tensors) tensor.device = model.device();
    all_claimed = true;
  }
  if (!all_claimed) match.refuse_unexpected_keys();
  return results;
}

}  // namespace

Effect perform(Model& model, const op::Load& load) {
  const std::vector<int>& members = model.topology().members;
  const std::string& name = load.checkpoint.value;
  const std::string& into = load.into.value;
  Effect effect = model.no_effect(into);
  const CheckpointVersion version = find_version(model, name, effect);
  // Under may_refuse, a subject that still finds the right values may return them.
  const bool must_detect_damage = !model.step().expect.may_refuse;

  Refusals refusals;
  std::vector<State> results;
  if (!version.state) {
    refusals.add(ErrorKind::not_found, model.checkpoints.versions.contains(name)
                                           ? "no save of " + quote(name) + " has finished"
                                           : never_saved(model, name));
  } else if (must_detect_damage && version.damaged_index) {
    refusals.add(version.damaged_index->kind, version.damaged_index->reason);
  } else {
    results = results_of(model, load, *version.state, refusals);
    if (must_detect_damage && version.damaged_data) {
      refusals.add(version.damaged_data->kind, version.damaged_data->reason);
    }
  }

  const bool is_job = model.jobs().contains(into);
  call::Load call{.checkpoint = name, .strict = load.strict, .cast = load.cast};
  (is_job ? call.job : call.into) = into;
  call_on_members(model, effect, call, refusals);
  for (const int rank : members) {
    Invocation& invocation = effect.ranks[rank].calls.back();
    invocation.reads_damage = version.damaged_index || version.damaged_data;
    invocation.finds_first_save_unfinished = !version.state &&
                                             model.checkpoints.versions.contains(name) &&
                                             model.find(rank, into) != nullptr;
  }
  if (is_job) {
    Job& job = model.job(load.into);
    if (!refusals)
      restore(job, *version.state, "the checkpoint " + quote(name), load.checkpoint.where);
    expose_job_state(model, job, static_cast<bool>(refusals), effect);
    return effect;
  }
  for (size_t i = 0; i < members.size(); ++i) {
    effect.ranks[members[i]].gets_result = true;
    if (refusals) continue;
    if (model.find(members[i], into) != nullptr) {
      model.update(members[i], into, std::move(results[i]), !load.strict);
    } else {
      model.create(members[i], into, std::move(results[i]));
    }
  }
  return effect;
}

}  // namespace harness
