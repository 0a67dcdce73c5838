#include "scenario/faults.h"

#include <algorithm>
#include <span>

#include "scenario/limits.h"
#include "scenario/spellings.h"

namespace harness {
namespace {

template <class Op>
bool is(const Step& step) {
  return std::holds_alternative<Op>(step.operation);
}

void arrange_async_save(Step& step, op::Save& save, std::span<Step> later) {
  const auto wait = std::ranges::find_if(later, [](const Step& each) {
    const auto* next = std::get_if<op::Save>(&each.operation);
    return is<op::Wait>(each) || is<op::Restart>(each) || (next != nullptr && next->async);
  });
  const bool in_files = step.fault && step.fault->at != Fault::Point::start;
  if (wait == later.end() || !is<op::Wait>(*wait)) {
    save.waits_at_once = in_files || step.is_disrupted() || step.expect.error;
    if (wait == later.end() && !save.waits_at_once) {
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

Fault parse_fault(const TomlValue& table) {
  const Fields fields(table, "a fault", {"rank", "action", "at", "nth", "ms"});
  Fault fault{.rank = parse_rank(fields.require("rank")),
              .action = fields.require("action").as_enum<Fault::Action>(Fault::kActions),
              .where = table.where};
  if (const auto* at = fields.find("at")) fault.at = at->as_enum<Fault::Point>(Fault::kPoints);
  // A disk that fails from the start does so at the first write.
  if (fault.fails_call() && fault.at == Fault::Point::start) fault.at = Fault::Point::write;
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
  bool has_sweep = false;
  for (size_t i = 0; i < steps.size(); ++i) {
    Step& step = steps[i];
    const std::span<Step> later = std::span(steps).subspan(i + 1);
    if (auto* save = std::get_if<op::Save>(&step.operation); save != nullptr && save->async) {
      arrange_async_save(step, *save, later);
    }
    if (!step.fault) continue;
    if (is<op::Restart>(step)) {
      throw ScenarioError(step.fault->where, "a restart has no rank to strike",
                          "move the fault to the step before it, or after it");
    }
    if (step.fault->ends_rank() && !later.empty() && !is<op::Restart>(later[0])) {
      throw ScenarioError(later[0].where, "a rank has been killed or stopped before this step",
                          "put a restart step first");
    }
    if (!step.fault->nth && std::exchange(has_sweep, true)) {
      throw ScenarioError(step.fault->where, "a case can sweep only one fault",
                          "give this one a number for nth");
    }
  }
}

}  // namespace harness
