// The steps that the harness carries out itself, without calling the code under test.
#include "model/buffers.h"
#include "model/declare.h"
#include "model/operations.h"

namespace harness {

using Edit = RankEffect::Edit;

Effect perform(Model& model, const op::Blank& blank) {
  Effect effect = model.no_effect(blank.into.value);
  FreshValues fresh = model.fresh_values(blank.into.value);
  for (const int rank : model.holders(blank.from)) {
    State state = model.structure(rank, blank.from);
    state.before.reset();
    for (Tensor& tensor : state.tensors) {
      if (blank.layout && tensor.sharding.is_sharded()) {
        tensor.sharding = shard(tensor.shape, *blank.layout, model.topology(), rank);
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
    model.create(rank, blank.into.value, std::move(state));
    effect.ranks[rank] = {.edit = Edit::build, .gets_result = true};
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
