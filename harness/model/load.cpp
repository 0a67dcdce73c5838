// The model of a load, whose checkpoint may be missing, damaged, or one of several versions.
#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "model/match.h"
#include "model/merge_states.h"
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

// Per-rank leaves come back only to as many ranks as saved them.
bool has_own_leaves_for_members(const Model& model, const SavedStates& saved) {
  return saved.own.size() == model.topology().members.size();
}

// Returns the member's state after the load. That is its template as `match` fills it, or else the
// whole source.
State result_on(const Model& model, int rank, const op::Load& load, Match& match) {
  if (const State* target = model.find(rank, load.into.value)) return match.fill(*target);
  State result = match.source();
  for (Tensor& tensor : result.tensors) tensor.device = model.device();
  return result;
}

// Returns each member's state after the load, in the members' order.
std::vector<State> results_of(const Model& model, const op::Load& load, const SavedStates& saved,
                              Refusals& refusals) {
  const std::vector<int>& members = model.topology().members;
  const MatchOptions options{load.strict, load.cast, model.device(), load.into.where};
  const auto has_template = [&](int rank) { return model.find(rank, load.into.value) != nullptr; };
  std::vector<State> results;
  results.reserve(members.size());
  if (has_own_leaves_for_members(model, saved)) {
    std::deque<State> sources;
    std::deque<Match> matches;
    std::vector<const Match*> of_templates;
    for (const int rank : members) {
      const State& source = sources.emplace_back(saved.as_found_by(results.size()));
      Match& match = matches.emplace_back(source, options, refusals);
      results.push_back(result_on(model, rank, load, match));
      of_templates.push_back(has_template(rank) ? &match : nullptr);
    }
    if (load.strict) saved.refuse_unexpected_keys(of_templates, refusals);
    return results;
  }
  if (!saved.own.empty() && load.strict) {
    refusals.add(
        ErrorKind::missing_key,
        fmt::format("the checkpoint has per-rank leaves for {}, not for {}; strict = false "
                    "loads the other leaves",
                    plural(saved.own.size(), "rank"), members.size()));
  }
  Match match(saved.shared, options, refusals);
  for (const int rank : members) results.push_back(result_on(model, rank, load, match));
  if (std::ranges::all_of(members, has_template)) match.refuse_unexpected_keys();
  return results;
}

// Returns the one state that a job takes from the checkpoint. Where the load leaves per-rank leaves
// out, the job keeps what it has.
State state_for_job(Model& model, const op::Load& load, const SavedStates& saved) {
  if (saved.own.empty()) return saved.shared;
  if (!has_own_leaves_for_members(model, saved))
    return completed_from(whole_job(model, load.into), saved.shared);
  RankStates found;
  for (const int rank : model.topology().members)
    found.emplace_back(rank, std::make_shared<const State>(saved.as_found_by(found.size())));
  Refusals refusals;
  State whole = merge_states(found, std::nullopt, refusals);
  if (refusals) {
    throw ScenarioError(load.checkpoint.where,
                        "the checkpoint cannot be a job's state: " + refusals.first()->reason,
                        "a job's ranks hold one value for each key; load it into a state");
  }
  return whole;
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
      restore(job, state_for_job(model, load, *version.state), "the checkpoint " + quote(name),
              load.checkpoint.where);
    expose_job_state(model, job, members, static_cast<bool>(refusals), effect);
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
