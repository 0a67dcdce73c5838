// The steps that the harness carries out itself, without calling the code under test.
#include "model/buffers.h"
#include "model/declare.h"
#include "model/operations.h"

namespace harness {

using Edit = RankEffect::Edit;

namespace {

// Returns what `rank` holds of the template for a sharded tensor.
Sharding sharding_of_blank(const Model& model, const op::Blank& blank, const Tensor& tensor,
                           int rank) {
  const Sharding& old = tensor.sharding;
  if (!blank.layout && !blank.submesh.is_given()) return old;
  Topology topology = model.topology().narrowed(blank.submesh);
  if (!blank.submesh.is_given() && old.submesh &&
      std::ranges::count(old.submesh->members, rank) > 0) {
    topology = {topology.ranks, old.submesh->members, old.submesh->mesh, topology.hosts, true};
  }
  const Layout kept{old.kind, old.placements, old.declared, blank.from.where};
  return shard(tensor.shape, blank.layout.value_or(kept), topology, rank);
}

}  // namespace

Effect perform(Model& model, const op::Blank& blank) {
  Effect effect = model.no_effect(blank.into.value);
  FreshValues fresh = model.fresh_values(blank.into.value);
  const std::vector<int> holders = model.holders(blank.from);
  const std::vector<int> makers =
      blank.submesh.is_given() ? model.topology().narrowed(blank.submesh).members : holders;
  std::map<int, State> made;
  for (const int rank : makers) {
    const bool holds = model.find(rank, blank.from.value) != nullptr;
    State& state = made[rank] = model.structure(holds ? rank : holders[0], blank.from);
    state.before.reset();
    for (Tensor& tensor : state.tensors) {
      if (tensor.sharding.is_sharded()) {
        tensor.sharding = sharding_of_blank(model, blank, tensor, rank);
      }
      if (blank.dtype != nullptr) tensor.dtype = blank.dtype;
      if (blank.device) tensor.device = blank.device->value;
      tensor.memory = blank.memory.value_or(tensor.memory);
      tensor.pending = false;
      if (!can_be_parameter(*tensor.dtype, tensor.sharding.kind)) tensor.requires_grad.reset();
      check_summable(tensor, blank.from.where);
    }
    fresh.renew(state, rank);
    lay_out(state);
  }
  for (const int rank : model.topology().members) {
    if (made.contains(rank)) {
      model.create(rank, blank.into.value, std::move(made[rank]));
      effect.ranks[rank] = {.edit = Edit::build, .gets_result = true};
    } else if (blank.submesh.is_given()) {
      model.forget(rank, blank.into.value);
      effect.ranks[rank].edit = Edit::drop;
    }
  }
  return effect;
}

Effect perform(Model& model, const op::Mutate& mutate) {
  Effect effect = model.no_effect(mutate.state.value);
  FreshValues fresh = model.fresh_values(mutate.state.value);
  for (const int rank : model.holders(mutate.state)) {
    State state = model.structure(rank, mutate.state);
    fresh.renew(state, rank);
    model.update(rank, mutate.state.value, std::move(state));
    effect.ranks[rank] = {.edit = Edit::overwrite, .gets_result = true};
  }
  return effect;
}

Effect perform(Model& model, const op::Drop& drop) {
  Effect effect = model.no_effect(drop.state.value);
  for (const int rank : model.holders(drop.state)) {
    model.forget(rank, drop.state.value);
    effect.ranks[rank].edit = Edit::drop;
  }
  return effect;
}

Effect perform(Model& model, const op::Restart& restart) {
  model.restart(restart);
  return model.no_effect();
}

Effect perform(Model& model, const op::Nothing& /*nothing*/) {
  return model.no_effect();
}

}  // namespace harness
