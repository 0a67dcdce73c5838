#include "scenario/controls.h"

#include "scenario/parse_fault.h"
#include "scenario/parse_state.h"

namespace harness {
namespace {

using ControlKind = Control::Kind;

// Returns the position of the step that finishes the save at `position`. That is its wait step if
// it has one, and otherwise `position` itself.
size_t end_of_save(const std::vector<Step>& steps, size_t position) {
  const std::map<size_t, size_t> waits = waits_of_saves(steps);
  return waits.contains(position) ? waits.at(position) : position;
}

// Whether a later step loaded the whole checkpoint that the save at `position` wrote, at a time
// when the load could not have found any other version.
bool was_read(const std::vector<Step>& steps, size_t position, const CaseHistory& history) {
  const auto& save = std::get<op::Save>(steps[position].operation);
  const size_t end = end_of_save(steps, position);
  if (steps[end].is_disrupted() || (save.async && end == position)) return false;
  std::string name = save.checkpoint.value;
  for (int number = static_cast<int>(end) + 2; number <= history.steps_taken; ++number) {
    const Operation& operation = steps[number - 1].operation;
    const bool was_refused = history.refused.contains(number);
    if (const auto* load = std::get_if<op::Load>(&operation)) {
      const bool is_whole = load->strict && !was_refused && !steps[number - 1].is_disrupted();
      if (load->checkpoint.value == name && is_whole) return true;
    } else if (const auto* move = std::get_if<op::Move>(&operation)) {
      if (move->checkpoint.value == name) name = move->into.value;
    } else if (const auto* next = std::get_if<op::Save>(&operation)) {
      if (next->checkpoint.value == name) return false;
    }
  }
  return false;
}

bool has_been_saved(const std::vector<Step>& steps, size_t position, const Name& checkpoint) {
  return std::any_of(steps.begin(), steps.begin() + static_cast<ptrdiff_t>(position),
                     [&](const Step& step) {
                       const auto* save = std::get_if<op::Save>(&step.operation);
                       return save != nullptr && save->checkpoint.value == checkpoint.value;
                     });
}

// Removes everything that is meant to go wrong: faults, damage and steps that expect an error. Also
// removes the expectations, which the passing case has already checked.
void remove_faults(std::vector<Step>& steps) {
  for (const auto& [save, wait] : waits_of_saves(steps)) {
    if (steps[wait].expect.error && !steps[wait].is_disrupted())
      steps[save].operation = op::Nothing();
  }
  for (Step& step : steps) {
    if ((step.expect.error && !step.is_disrupted()) ||
        std::holds_alternative<op::Corrupt>(step.operation)) {
      step.operation = op::Nothing();
    }
    const bool may_refuse =
        step.expect.may_refuse && std::holds_alternative<op::Save>(step.operation);
    step.expect = {.may_refuse = may_refuse};
    step.fault.reset();
  }
}

// Appends the steps of a control to a case. `step` is the step that the control is about.
class ControlStepAppender {
 public:
  ControlStepAppender(Case& scenario, const Step& step) : case_(scenario), step_(step) {}

  void read_back(const op::Save& save, bool into_new_memory) {
    if (!into_new_memory) add(op::Blank{state_of(save.from), name("copy")});
    add(op::Load{save.checkpoint, name("copy")});
  }

  Name declare_plain_state() {
    const TomlValue state = parse_toml("weight = { tensor = [4] }");
    case_.states.push_back({name("state").value, parse_declaration(state)});
    return name("state");
  }

  // Appends the step's operation, applied to `source` if given, or else to the state that the step
  // names.
  void repeat(const std::optional<Name>& source) {
    std::visit([&](const auto& operation) { repeat(operation, source); }, step_.operation);
  }

 private:
  Name name(const char* role) const { return {std::string("the control's ") + role, step_.where}; }

  void add(Operation operation) {
    case_.steps.push_back({step_.where, std::move(operation)});
    Step& added = case_.steps.back();
    if (added.operation.index() == step_.operation.index()) added.options = step_.options;
  }

  Name state_of(const Name& state_or_job) {
    if (std::ranges::count(case_.jobs, state_or_job.value, &DeclaredJob::name) == 0)
      return state_or_job;
    add(op::GetState{state_or_job, name("job")});
    return name("job");
  }

  void repeat(op::Save save, const std::optional<Name>& source) {
    save = {source.value_or(save.from),
            {name("checkpoint")},
            save.replicas_from,
            save.async,
            save.async,
            source ? PathPatterns() : save.keep_per_rank};
    add(save);
    read_back(save, false);
  }

  void repeat(const op::Load& load, const std::optional<Name>& source) {
    repeat(op::Save{load.into}, source);
  }

  void repeat(const op::Reshard& reshard, const std::optional<Name>& source) {
    op::Reshard fitting{source.value_or(reshard.from), name("template")};
    if (!source) {
      fitting.src = reshard.src;
      fitting.replicas_from = reshard.replicas_from;
    }
    add(op::Blank{fitting.from, fitting.into});
    add(fitting);
  }

  template <class Op>
  void repeat(Op operation, const std::optional<Name>& source) {
    if constexpr (requires { operation.from = operation.into; }) {
      operation.from = source.value_or(operation.from);
      operation.into = name("result");
      if constexpr (requires { operation.map_location; }) {
        // A refused transfer is nearly always refused for its template, so make one that fits.
        Name* target = &operation.into;
        if constexpr (requires { operation.like; }) {
          if (operation.like) target = &operation.like.emplace(name("template"));
        }
        if (operation.map_location.empty()) add(op::Blank{operation.from, *target});
      }
    }
    add(std::move(operation));
  }

  Case& case_;
  const Step& step_;
};

}  // namespace

std::vector<std::vector<Control>> controls_for(const Case& scenario, const CaseHistory& history,
                                               bool is_reference) {
  const std::vector<Step>& steps = scenario.steps;
  std::vector<std::vector<Control>> controls;
  for (int number = 1; number <= history.steps_taken; ++number) {
    const size_t position = number - 1;
    const size_t end = end_of_save(steps, position);
    const Step& step = steps[position];
    const auto* save = std::get_if<op::Save>(&step.operation);
    const auto* load = std::get_if<op::Load>(&step.operation);
    const bool is_disrupted = step.is_disrupted() || steps[end].is_disrupted();
    const bool was_refused = history.refused.contains(static_cast<int>(end) + 1);
    // A wait needs no control, because it belongs to its save. Nor does a refused load of a saved
    // checkpoint, because that save's read-back covers it.
    if (std::holds_alternative<op::Wait>(step.operation)) continue;
    if (is_reference && (is_disrupted || was_refused)) continue;
    if (save != nullptr && (is_disrupted || !was_refused)) {
      if (was_read(steps, position, history)) continue;
      controls.push_back({{ControlKind::read_back, number}, {ControlKind::read_back_anew, number}});
    } else if (is_disrupted && was_refused) {
      controls.push_back({{ControlKind::without_fault, number}});
    } else if (was_refused &&
               (load == nullptr || !has_been_saved(steps, position, load->checkpoint))) {
      std::vector<Control>& choices = controls.emplace_back();
      if (!steps[end].expect.may_refuse) choices.push_back({ControlKind::own_state, number});
      choices.push_back({ControlKind::plain_state, number});
    }
  }
  return controls;
}

Case with_control(Case scenario, const Control& control) {
  if (control.kind == ControlKind::none) return scenario;
  std::vector<Step>& steps = scenario.steps;
  const size_t position = control.step - 1;
  const size_t end = end_of_save(steps, position);
  const Step step = steps[position];
  scenario.known_failures.clear();
  remove_faults(steps);
  ControlStepAppender appender(scenario, step);
  if (control.kind == ControlKind::own_state || control.kind == ControlKind::plain_state) {
    steps.resize(position);
    const bool is_plain = control.kind == ControlKind::plain_state;
    appender.repeat(is_plain ? std::optional(appender.declare_plain_state()) : std::nullopt);
    return scenario;
  }
  steps.resize(end + 1);
  if (auto* save = std::get_if<op::Save>(&steps[position].operation)) {
    save->waits_at_once = save->async && end == position;
    appender.read_back(op::Save(*save), control.kind == ControlKind::read_back_anew);
  }
  return scenario;
}

const char* purpose_of(const Control& control) {
  if (control.kind == ControlKind::read_back || control.kind == ControlKind::read_back_anew) {
    return "when this save was made with no fault, and read back";
  }
  return "when this step was tried with nothing wrong, without which its refusal proves nothing";
}

}  // namespace harness
