#include "model/operations.h"

#include "values/text.h"

namespace harness {

void call_on_members(const World& world, Effect& effect, const Call& call,
                     const Refusals& refusals) {
  for (const int rank : world.topology().members) {
    effect.ranks[rank].calls.push_back({call, refusals.first()});
  }
}

void expect_fault_errors(const World& world, Effect& effect) {
  const Step& step = world.step();
  if (!step.fault) return;
  const Fault& fault = *step.fault;
  const int struck = world.topology().member(fault.rank);
  if (!step.is_disrupted() || !step.expect.error) return;
  const Refusal refusal =
      fault.fails_call() ? Refusal{ErrorKind::io, "a call of the file system fails"}
      : fault.action == Fault::Action::kill ? Refusal{ErrorKind::peer_lost, "a rank is killed"}
                                            : Refusal{ErrorKind::timeout, "a rank is stopped"};
  for (int rank = 0; rank < std::ssize(effect.ranks); ++rank) {
    if (rank == struck && fault.ends_rank()) continue;
    for (Invocation& invocation : effect.ranks[rank].calls) {
      const Call& call = invocation.call;
      const bool is_apart =
          call.function == "local" || ((call.function == "send" || call.function == "recv") &&
                                       call.peer != struck && rank != struck);
      if (!invocation.refusal && !is_apart) invocation.refusal = refusal;
    }
  }
}

std::string never_saved(const World& world, const std::string& checkpoint) {
  std::vector<std::string> names;
  for (const auto& [name, versions] : world.checkpoints.versions) {
    if (versions.back().state) names.push_back(name);
  }
  return "no step has saved " + quote(checkpoint) +
         (names.empty() ? "" : "; " + suggest(checkpoint, names));
}

Tensor as_result(Tensor tensor) {
  tensor.pending = false;
  tensor.requires_grad.reset();
  tensor.assembled = false;
  tensor.memory = MemoryForm::contiguous;
  tensor.within = 0;
  tensor.views.clear();
  return tensor;
}

}  // namespace harness
