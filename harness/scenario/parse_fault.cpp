#include "scenario/parse_fault.h"

#include <algorithm>
#include <deque>
#include <span>

#include "scenario/grammar.h"
#include "scenario/limits.h"
#include "scenario/notation.h"

namespace harness {
namespace {

template <class Op>
bool is(const Step& step) {
  return std::holds_alternative<Op>(step.operation);
}

// Moves an async save's file-system fault and expected error to `wait`, the step that finishes the
// save. If `wait` is null, the save must be meant to fail or be followed by a restart.
void arrange_async_save(Step& step, op::Save& save, Step* wait, std::span<Step> later) {
  const bool in_files = step.fault && step.fault->at != Fault::Point::start;
  if (wait == nullptr) {
    save.waits_at_once = in_files || step.is_disrupted() || step.expect.error;
    if (!save.waits_at_once && std::ranges::none_of(later, is<op::Restart>)) {
      throw ScenarioError(step.where, "nothing finishes this async save", "add a wait step");
    }
    return;
  }
  if (in_files) {
    if (wait->fault) {
      throw ScenarioError(wait->fault->where, "this wait's save has a fault already", "keep one");
    }
    wait->fault = std::exchange(step.fault, std::nullopt);
  }
  if (step.expect.error && !wait->expect.error) {
    wait->expect.error = std::exchange(step.expect.error, std::nullopt);
    wait->expect.message = std::exchange(step.expect.message, std::nullopt);
  }
}

}  // namespace

std::map<size_t, size_t> waits_of_saves(const std::vector<Step>& steps) {
  std::map<size_t, size_t> waits;
  std::deque<size_t> under_way;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto* save = std::get_if<op::Save>(&steps[i].operation);
    if (is<op::Restart>(steps[i])) under_way.clear();
    if (save != nullptr && save->async && !save->waits_at_once) {
      // An earlier save that is meant to fail needs no wait step, so the next wait is not its.
      std::erase_if(under_way, [&](size_t earlier) {
        return steps[earlier].is_disrupted() || steps[earlier].expect.error;
      });
      under_way.push_back(i);
    }
    if (is<op::Wait>(steps[i]) && !under_way.empty()) {
      waits[under_way.front()] = i;
      under_way.pop_front();
    }
  }
  return waits;
}

Fault parse_fault(const TomlValue& table) {
  const Fields fields(table, "a fault", keys_of(Table::fault));
  Fault fault{.rank = parse_rank(fields.require("rank")),
              .action = fields.require("action").as_enum<Fault::Action>(Fault::kActions),
              .where = table.where};
  if (const auto* at = fields.find("at")) fault.at = at->as_enum<Fault::Point>(Fault::kPoints);
  // A disk error or short write that is set for the start of the step hits a write instead.
  const bool is_short = fault.action == Fault::Action::short_write;
  if ((fault.fails_call() || is_short) && fault.at == Fault::Point::start)
    fault.at = Fault::Point::write;
  if (is_short && fault.at != Fault::Point::write) {
    fields.require("at").fail("only a write can be cut short", "remove at");
  }
  if (const auto* nth = fields.find("nth")) {
    if (nth->kind == TomlValue::Kind::text) {
      nth->as_choice({"each"});
      fault.nth.reset();
    } else {
      fault.nth = nth->as_integer(1, INT32_MAX);
    }
    if (fault.at == Fault::Point::start && fault.nth != 1) {
      nth->fail("a step starts only once", R"(say what to count, as in at = "write")");
    }
  }
  if (fault.action == Fault::Action::delay) {
    constexpr auto kLongest = static_cast<int64_t>(limits::kTimeoutSeconds * 1000);
    fault.delay_seconds = static_cast<double>(fields.require("ms").as_integer(0, kLongest)) / 1000;
  } else if (const auto* ms = fields.find("ms")) {
    ms->fail("only a delay has a length", "remove ms");
  }
  return fault;
}

void arrange_faults(std::vector<Step>& steps) {
  const std::map<size_t, size_t> waits = waits_of_saves(steps);
  bool has_sweep = false;
  const auto note_sweep = [&](Location where) {
    if (!std::exchange(has_sweep, true)) return;
    throw ScenarioError(where, "a case can have only one sweep",
                        "give a fault a number for nth, or name the file to damage");
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    const std::span<Step> later = std::span(steps).subspan(i + 1);
    if (auto* save = std::get_if<op::Save>(&step.operation); save != nullptr && save->async) {
      arrange_async_save(step, *save, waits.contains(i) ? &steps[waits.at(i)] : nullptr, later);
    }
    if (const auto* corrupt = std::get_if<op::Corrupt>(&step.operation);
        corrupt && corrupt->sweeps()) {
      note_sweep(step.where);
    }
    if (!step.fault) continue;
    if (step.expect.error &&
        (step.fault->cuts_power() || step.fault->action == Fault::Action::short_write)) {
      throw ScenarioError(step.expect.error->where, "this fault makes no rank raise",
                          "remove expect.error");
    }
    if (is<op::Restart>(step)) {
      throw ScenarioError(step.fault->where, "a restart cannot have a fault",
                          "move the fault to the step before it, or after it");
    }
    if (step.fault->ends_rank() && !later.empty() && !is<op::Restart>(later[0])) {
      throw ScenarioError(later[0].where, "a rank has been killed or stopped before this step",
                          "put a restart step first");
    }
    if (!step.fault->nth) note_sweep(step.fault->where);
  }
}

}  // namespace harness
