#include "explore/draft.h"

#include <algorithm>

#include "explore/toml_text.h"
#include "model/case_analysis.h"
#include "scenario/scenario.h"

namespace harness {
namespace {

// Returns the first refusal that the model expects of any call in a step.
std::optional<Refusal> refusal_in(const Effect& effect) {
  for (const RankEffect& rank : effect.ranks) {
    for (const Invocation& invocation : rank.calls) {
      if (invocation.refusal) return invocation.refusal;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<TomlValue> complete_draft(TomlValue document, const std::string& name,
                                        const ModelSettings& settings) {
  const auto steps = std::ranges::find(document.items, "step", &TomlValue::key);
  if (steps == document.items.end()) return std::nullopt;
  bool is_damaged = false;
  for (TomlValue& step : steps->items) {
    std::erase_if(step.items, [](const TomlValue& entry) { return entry.key == "expect"; });
    const TomlValue* op = step.find("op");
    if (op == nullptr) return std::nullopt;
    is_damaged = op->text == "corrupt" || (is_damaged && op->text != "save");
    if (is_damaged && op->text == "load") {
      step.items.push_back(parse_toml("expect.may_refuse = true").items[0]);
    }
  }
  try {
    Case scenario = Scenario(name, toml_text(document)).make_case(0);
    Model model(scenario, settings);
    for (size_t i = 0; i < scenario.steps.size(); ++i) {
      const auto refusal = refusal_in(model.advance());
      if (!refusal) continue;
      scenario.steps[i].expect.error = {refusal->kind};
      steps->items[i].items.push_back(
          parse_toml("expect.error = '" + harness::name(refusal->kind) + "'").items[0]);
    }
    analyze_case(scenario, settings);
  } catch (const ScenarioError&) {
    return std::nullopt;
  }
  return document;
}

}  // namespace harness
