#include "repro/smallest_case.h"

#include <fmt/format.h>

#include <algorithm>

#include "explore/shrink.h"
#include "explore/toml_text.h"
#include "repro/failure_kind.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

void erase_keys(TomlValue& table, const std::set<std::string>& keys) {
  std::erase_if(table.items, [&](const TomlValue& entry) { return keys.contains(entry.key); });
}

// Calls `edit` on the table under `key` in each step that has one.
void edit_steps(TomlValue& document, const char* key, const std::function<void(TomlValue&)>& edit) {
  for (TomlValue& step : std::ranges::find(document.items, "step", &TomlValue::key)->items) {
    const auto table = std::ranges::find(step.items, key, &TomlValue::key);
    if (table == step.items.end()) continue;
    edit(*table);
    if (table->items.empty()) step.items.erase(table);
  }
}

// `assignment` is one line of TOML.
void assign(TomlValue& table, const std::string& assignment) {
  TomlValue entry = parse_toml(assignment).items.at(0);
  erase_keys(table, {entry.key});
  table.items.push_back(std::move(entry));
}

bool has_text(const TomlValue& table, const char* key, const char* text) {
  const TomlValue* value = table.find(key);
  return value != nullptr && value->kind == TomlValue::Kind::text &&
         lower(trim(value->text)) == text;
}

// Says what kind of tensor the model has at the place of the first wrong leaf, if any.
std::string form_of_blamed(const Model& model, const CaseResult& result) {
  const auto problem = std::ranges::find_if(
      result.problems, [](const Problem& each) { return !each.finding.path.empty(); });
  if (problem == result.problems.end()) return "";
  const State* state = model.find(problem->ranks.at(0), problem->finding.state);
  const Node* leaf = state == nullptr ? nullptr : find_path(state->tree, problem->finding.path);
  if (leaf == nullptr || !leaf->is_tensor()) return "no tensor";
  const Tensor& tensor = state->tensor(*leaf);
  return fmt::format("layout {} on {}", static_cast<int>(tensor.sharding.kind), tensor.device);
}

// Returns a text that is equal for failures that count as the same. Besides their words, that takes
// the same kind of destination: a template or a new state, and a plain or a sharded tensor. Each
// has its own code in a subject, and so its own bugs.
std::string identity_of(const FailedCase& failed, const ModelSettings& settings) {
  const CaseResult& result = failed.result;
  if (result.stopped_at_step == 0 || result.problems.empty()) return failure_kind(result);
  const Case scenario = with_control(
      failed.selected.file->scenario.make_case(failed.selected.index), result.failed_control);
  Model model(scenario, settings);
  while (model.steps_taken() + 1 < result.stopped_at_step) model.advance();
  const std::string before =
      model.exists(result.result_state) ? form_of_blamed(model, result) : "new";
  model.advance();
  return fmt::format("{}; {}; {}", failure_kind(result), before, form_of_blamed(model, result));
}

class CaseShrinker {
 public:
  CaseShrinker(const FailedCase& failed, CaseRunner& runner, const ModelSettings& settings)
      : runner_(runner),
        settings_(settings),
        identity_(identity_of(failed, settings)),
        document_(failed.selected.file->scenario.document_of_case(failed.selected.index)),
        best_(failed) {
    erase_keys(document_, {"known_failure", "source"});
    best_.selected = select(document_);
  }

  FailedCase run(double seconds) {
    pin_fault();
    if (seconds == 0) return best_;
    // These expectations spell out values and paths, which would keep those from shrinking.
    try_edit("expect", [](TomlValue& expect) {
      erase_keys(expect, {"values", "local_shapes", "device", "equal_to"});
    });
    try_edit("expect", [](TomlValue& expect) {
      erase_keys(expect, {"max_extra_memory", "max_extra_device_memory"});
    });
    // A case that has been shrunk to the very edge of its memory limit would fail only by chance.
    if (identity_.find("memory found a rise") != std::string::npos) return best_;
    const auto deadline = seconds_from_now(seconds);
    shrink(document_, [&](TomlValue candidate) -> std::optional<TomlValue> {
      if (Clock::now() > deadline || !accept(candidate)) return std::nullopt;
      return candidate;
    });
    return best_;
  }

 private:
  // The scenario takes the case's full name, on which its generated values depend.
  SelectedCase select(const TomlValue& document) const {
    const SelectedCase& old = best_.selected;
    const auto file = std::make_shared<const ScenarioFile>(
        ScenarioFile{old.file->path, {old.name_in_file(), toml_text(document)}});
    return {file, 0, old.name, old.description,
            analyze_case(file->scenario.make_case(0), settings_)};
  }

  // Runs the candidate, and keeps it if it is valid and fails for the same reason.
  bool accept(const TomlValue& candidate) {
    FailedCase tried;
    try {
      tried.selected = select(candidate);
      tried.result = runner_.run(tried.selected);
    } catch (const Interrupted&) {
      throw;
    } catch (const std::runtime_error&) {
      return false;  // It is invalid, or so odd that the harness cannot run it.
    }
    if (identity_of(tried, settings_) != identity_) return false;
    best_ = std::move(tried);
    document_ = candidate;
    return true;
  }

  bool try_edit(const char* key, const std::function<void(TomlValue&)>& edit) {
    TomlValue candidate = document_;
    edit_steps(candidate, key, edit);
    return toml_text(candidate) != toml_text(document_) && accept(candidate);
  }

  // A script can count the file calls of one kind, and needs no sweep.
  void pin_fault() {
    for (const char* kind : {"create", "write", "rename", "remove", "fsync"}) {
      try_edit("fault", [&](TomlValue& fault) {
        if (!has_text(fault, "at", "any")) return;
        assign(fault, fmt::format("at = '{}'", kind));
        assign(fault, "nth = 'each'");
      });
    }
    try_edit("fault", [&](TomlValue& fault) {
      if (has_text(fault, "nth", "each"))
        assign(fault, fmt::format("nth = {}", best_.result.sweep_points));
    });
  }

  CaseRunner& runner_;
  const ModelSettings& settings_;
  std::string identity_;
  TomlValue document_;
  FailedCase best_;
};

}  // namespace

FailedCase smallest_case(const FailedCase& failed, CaseRunner& runner,
                         const ModelSettings& settings, double seconds) {
  return CaseShrinker(failed, runner, settings).run(seconds);
}

}  // namespace harness
