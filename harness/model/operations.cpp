#include "model/operations.h"

namespace harness {

void call_on_members(const World& world, Effect& effect, const Call& call,
                     const Refusals& refusals) {
  for (const int rank : world.topology().members) {
    effect.ranks[rank].calls.push_back({call, refusals.first()});
  }
}

Tensor as_result(Tensor tensor) {
  tensor.pending = false;
  tensor.assembled = false;
  tensor.memory = MemoryForm::contiguous;
  tensor.within = 0;
  tensor.views.clear();
  return tensor;
}

}  // namespace harness
