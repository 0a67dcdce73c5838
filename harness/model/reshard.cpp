// The model of reshard, which fills some ranks' templates from the union of other ranks' states.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/match.h"
#include "model/merge_states.h"
#include "model/operations.h"
#include "values/text.h"

namespace harness {
namespace {

// Returns the ranks that the step lists, or else all that hold the state, in rising order.
std::vector<int> side_of(const Model& model, const Name& state,
                         const std::optional<std::vector<Rank>>& listed) {
  const std::vector<int> holders = model.holders(state);
  std::set<int> ranks(holders.begin(), holders.end());
  if (listed) {
    ranks.clear();
    for (const Rank& rank : *listed) {
      model.structure(model.topology().member(rank), {state.value, rank.where});
      ranks.insert(rank.value);
    }
  }
  return {ranks.begin(), ranks.end()};
}

bool has_rank(const std::vector<int>& ranks, int rank) {
  return std::ranges::binary_search(ranks, rank);
}

// The senders count in the members' order, which decides whose replica is the first.
State union_of_senders(const Model& model, const op::Reshard& reshard, const call::Reshard& call,
                       Refusals& refusals) {
  RankStates senders;
  for (const int rank : model.topology().members) {
    if (!has_rank(call.src, rank)) continue;
    model.readable(rank, reshard.from);
    senders.emplace_back(rank, model.states_of(rank).at(reshard.from.value));
  }
  return merge_states(senders, call.replicas_from, refusals);
}

}  // namespace

Effect perform(Model& model, const op::Reshard& reshard) {
  const std::string& into = reshard.into.value;
  call::Reshard call{.src = side_of(model, reshard.from, reshard.src),
                     .strict = reshard.strict,
                     .cast = reshard.cast};
  if (!model.exists(into) && !model.is_misdeclared(into) && !model.jobs().contains(into)) {
    throw ScenarioError(reshard.into.where, "there is no template " + quote(into) + " to fill",
                        "declare it, or make it with a blank step, whose members may be others");
  }
  call.dst = side_of(model, reshard.into, reshard.dst);
  if (const std::optional<Rank>& preferred = reshard.replicas_from) {
    if (!has_rank(call.src, preferred->value)) {
      throw ScenarioError(preferred->where, fmt::format("rank {} sends nothing", preferred->value),
                          "the senders are " + show_ranks(call.src));
    }
    call.replicas_from = preferred->value;
  }

  Refusals refusals;
  const State source = union_of_senders(model, reshard, call, refusals);
  std::map<int, State> filled;
  if (!refusals) {
    Match match(source, {reshard.strict, reshard.cast, model.device(), reshard.into.where},
                refusals);
    for (const int rank : call.dst) filled[rank] = match.fill(model.structure(rank, reshard.into));
    match.refuse_unexpected_keys();
  }

  Effect effect = model.no_effect(into);
  for (const int rank : model.topology().members) {
    call::Reshard own = call;
    if (has_rank(call.src, rank)) own.from = reshard.from.value;
    if (has_rank(call.dst, rank)) own.into = into;
    effect.ranks[rank].calls.push_back({own, refusals.first()});
    effect.ranks[rank].gets_result = own.into.has_value();
  }
  if (refusals) return effect;
  for (auto& [rank, state] : filled) model.update(rank, into, std::move(state), !reshard.strict);
  return effect;
}

}  // namespace harness
