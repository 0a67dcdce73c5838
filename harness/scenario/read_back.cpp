#include "scenario/read_back.h"

#include <algorithm>

#include "scenario/parse_fault.h"

namespace harness {
namespace {

template <class Op>
bool uses(const Step& step, const Name& checkpoint) {
  const auto* operation = std::get_if<Op>(&step.operation);
  return operation != nullptr && operation->checkpoint.value == checkpoint.value;
}

// Inserts a step, and renumbers the known failures at the steps after it.
void insert(Case& scenario, std::vector<Step>::iterator place, const Step& step) {
  const auto before = place - scenario.steps.begin();
  for (KnownFailure& known : scenario.known_failures) known.step += known.step > before ? 1 : 0;
  scenario.steps.insert(place, step);
}

}  // namespace

void add_read_backs(Case& scenario) {
  std::vector<Step>& steps = scenario.steps;
  for (auto position = std::ssize(steps) - 1; position >= 0; --position) {
    const auto step = steps.begin() + position;
    if (!std::holds_alternative<op::Save>(step->operation)) continue;
    const op::Save save = std::get<op::Save>(step->operation);
    const std::map<size_t, size_t> waits = waits_of_saves(steps);
    const auto end = !save.async ? step
                     : waits.contains(position)
                         ? steps.begin() + static_cast<ptrdiff_t>(waits.at(position))
                         : steps.end();
    if (end == steps.end() || (step->measure.empty() && end->measure.empty())) continue;
    const auto next_use = std::find_if(end + 1, steps.end(), [&](const Step& each) {
      return uses<op::Save>(each, save.checkpoint) || uses<op::Load>(each, save.checkpoint) ||
             uses<op::Corrupt>(each, save.checkpoint) || uses<op::Move>(each, save.checkpoint);
    });
    if (next_use != steps.end() && uses<op::Load>(*next_use, save.checkpoint)) continue;

    // The template is made right after the save step, because the state may have been dropped by
    // the time an async save finishes.
    const Location where = step->where;
    const Name copy{"the checkpoint of step " + std::to_string(position + 1), where};
    const auto after = end - steps.begin() + 1;
    insert(scenario, steps.begin() + after, {where, op::Drop{copy}});
    insert(scenario, steps.begin() + after, {where, op::Load{save.checkpoint, copy}});
    if (std::ranges::count(scenario.jobs, save.from.value, &DeclaredJob::name) > 0) continue;
    insert(scenario, steps.begin() + position + 1, {where, op::Blank{save.from, copy}});
  }
}

}  // namespace harness
