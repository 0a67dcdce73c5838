#include "model/outline.h"

#include <fmt/format.h>

#include "model/buffers.h"
#include "model/expectations.h"
#include "scenario/limits.h"
#include "values/text.h"

namespace harness {
namespace {

void note_holdings(const World& world, Location where, Outline& result) {
  double bytes = 0;
  for (const int rank : world.topology().members) {
    std::set<const State*> counted;
    for (const auto& [name, state] : world.holdings(rank)) {
      if (!counted.insert(state.get()).second) continue;
      bytes += held_bytes(*state);
      for (const Tensor& tensor : state->tensors) result.devices.insert(tensor.device);
    }
  }
  if (bytes > limits::kBytes) {
    throw ScenarioError(where, "the ranks would hold " + show_bytes(bytes) + " between them",
                        fmt::format("the limit for a case is {}", show_bytes(limits::kBytes)));
  }
  if (bytes > result.peak_bytes) {
    result.peak_bytes = bytes;
    result.peak_where = where;
  }
}

}  // namespace

Outline outline(const Case& scenario, const Settings& settings) {
  World world(scenario, settings);
  Outline result{.first = world.topology()};
  note_holdings(world, scenario.states.empty() ? Location() : scenario.states[0].root.where,
                result);
  for (const Step& step : scenario.steps) {
    const Effect effect = world.advance();
    note_holdings(world, step.where, result);
    check_expectations(world, step, effect);
    Outline::StepNeeds& needs =
        result.steps.emplace_back(Outline::StepNeeds{world.topology(), effect.state});
    for (const RankEffect& rank : effect.ranks) {
      for (const Invocation& invocation : rank.calls) {
        needs.functions.insert(invocation.call.function);
      }
    }
  }
  world.check_all_declared();
  return result;
}

}  // namespace harness
