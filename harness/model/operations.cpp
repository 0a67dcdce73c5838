#include "model/operations.h"

#include "values/text.h"

namespace harness {
namespace {

bool is_local(const Call& call) {
  return std::holds_alternative<op::Local>(call);
}

// Whether the call cannot finish without the peer `rank`.
bool needs_rank(const Call& call, int rank) {
  if (const auto* send = std::get_if<call::Send>(&call)) return send->peer == rank;
  if (const auto* recv = std::get_if<call::Recv>(&call)) return recv->peer == rank;
  return !is_local(call);
}

}  // namespace

void call_on_members(const Model& model, Effect& effect, const Call& call,
                     const Refusals& refusals) {
  for (const int rank : model.topology().members) {
    effect.ranks[rank].calls.push_back({call, refusals.first()});
  }
}

void expect_fault_errors(const Model& model, Effect& effect) {
  const Step& step = model.step();
  if (!step.fault) return;
  const Fault& fault = *step.fault;
  const int injected = model.topology().member(fault.rank);
  if (!step.is_disrupted() || !step.expect.error) return;
  const Refusal refusal =
      fault.fails_call() ? Refusal{ErrorKind::io, "a call of the file system fails"}
      : fault.action == Fault::Action::kill ? Refusal{ErrorKind::peer_lost, "a rank is killed"}
                                            : Refusal{ErrorKind::timeout, "a rank is stopped"};
  for (int rank = 0; rank < std::ssize(effect.ranks); ++rank) {
    if (rank == injected && fault.ends_rank()) continue;
    for (Invocation& invocation : effect.ranks[rank].calls) {
      if (!invocation.refusal && (needs_rank(invocation.call, injected) ||
                                  (rank == injected && !is_local(invocation.call)))) {
        invocation.refusal = refusal;
      }
    }
  }
}

std::string never_saved(const Model& model, const std::string& checkpoint) {
  std::vector<std::string> names;
  for (const auto& [name, versions] : model.checkpoints.versions) {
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
