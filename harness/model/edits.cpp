// The steps that the harness carries out itself.
#include "model/buffers.h"
#include "model/declare.h"
#include "model/operations.h"

namespace harness {

using Edit = RankEffect::Edit;

Effect perform(World& world, const op::Blank& blank) {
  Effect effect = world.no_effect(blank.into.value);
  FreshValues fresh = world.fresh_values(blank.into.value);
  for (const int rank : world.holders(blank.from)) {
    State state = world.structure(rank, blank.from);
    state.before.reset();
    for (Tensor& tensor : state.tensors) {
      if (blank.layout && tensor.sharding.is_sharded()) {
        tensor.sharding = shard(tensor.shape, *blank.layout, world.topology(), rank);
      }
      if (blank.dtype != nullptr) tensor.dtype = blank.dtype;
      tensor.device = blank.device.value_or(tensor.device);
      tensor.memory = blank.memory.value_or(tensor.memory);
      tensor.pending = false;
      if (!can_be_parameter(*tensor.dtype, tensor.sharding.kind)) tensor.requires_grad.reset();
      check_summable(tensor, blank.from.where);
    }
    fresh.renew(state, rank);
    lay_out(state);
    world.create(rank, blank.into.value, std::move(state));
    effect.ranks[rank] = {.edit = Edit::build, .gets_result = true};
  }
  return effect;
}

Effect perform(World& world, const op::Mutate& mutate) {
  Effect effect = world.no_effect(mutate.state.value);
  FreshValues fresh = world.fresh_values(mutate.state.value);
  for (const int rank : world.holders(mutate.state)) {
    State state = world.structure(rank, mutate.state);
    fresh.renew(state, rank);
    world.update(rank, mutate.state.value, std::move(state));
    effect.ranks[rank] = {.edit = Edit::overwrite, .gets_result = true};
  }
  return effect;
}

Effect perform(World& world, const op::Drop& drop) {
  Effect effect = world.no_effect(drop.state.value);
  for (const int rank : world.holders(drop.state)) {
    world.forget(rank, drop.state.value);
    effect.ranks[rank].edit = Edit::drop;
  }
  return effect;
}

Effect perform(World& world, const op::Restart& restart) {
  world.restart(restart);
  return world.no_effect();
}

Effect perform(World& world, const op::Nothing& /*nothing*/) {
  return world.no_effect();
}

}  // namespace harness
