#include "supervisor/runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "supervisor/attempt.h"
#include "supervisor/errors.h"
#include "verdict/known_failures.h"

namespace harness {
namespace {

bool is_built_in(const std::string& subject) {
  return subject == "reference" || subject == "pytorch";
}

// A job's own steps run our code and PyTorch's, whoever the subject is.
bool only_trains(const Case& scenario) {
  static const std::set<std::string> calls = {"gather",      "local", "send", "broadcast",
                                              "consolidate", "save",  "load"};
  return !scenario.jobs.empty() && std::ranges::none_of(scenario.steps, [](const Step& step) {
    return calls.contains(step.op_name);
  });
}

// If that step loads what another subject saved: the two, as restarts spell them.
std::optional<std::pair<std::string, std::string>> saver_and_loader(const Case& scenario,
                                                                    int step) {
  const auto* load = std::get_if<op::Load>(&scenario.steps.at(step - 1).operation);
  if (load == nullptr) return std::nullopt;
  std::string running = "tested";
  std::string saver;
  for (int earlier = 0; earlier < step; ++earlier) {
    const Operation& operation = scenario.steps[earlier].operation;
    const auto* restart = std::get_if<op::Restart>(&operation);
    const auto* save = std::get_if<op::Save>(&operation);
    if (restart != nullptr && restart->subject) running = restart->subject->value;
    if (save != nullptr && save->checkpoint.value == load->checkpoint.value) saver = running;
  }
  if (saver.empty() || saver == running) return std::nullopt;
  return std::pair(saver, running);
}

const KnownFailure* find_description(const std::vector<KnownFailure>& due,
                                     const CaseResult& result) {
  const auto found = std::ranges::find_if(due, [&](const KnownFailure& known) {
    return describes(known, result.step, result.verdict, result.problems);
  });
  return found == due.end() ? nullptr : &*found;
}

}  // namespace

CaseResult Runner::run(const SelectedCase& selected, const SubjectProgram& subject,
                       const std::set<int>& omitted) {
  RunnerOptions options = options_;
  options.subject = subject;
  const auto start = Clock::now();
  const Case scenario = selected.file->scenario.make_case(selected.index);
  if (!is_built_in(subject.name) && only_trains(scenario)) {
    return {.name = selected.name,
            .file = selected.file->path,
            .description = scenario.description,
            .source = scenario.source,
            .verdict = Verdict::skip,
            .subject = subject.name,
            .ranks = selected.outline.first.ranks,
            .skip_reason = "the case calls none of the subject's functions"};
  }
  CaseResult result;
  std::vector<KnownFailure> due;
  std::vector<KnownFailure> due_of_pytorch;
  // Once, unless a sweep has struck and all went well, or a power cut can turn out in another way.
  const int ways = scenario.cuts_power() ? SyncJournal::kWaysToLoseNames : 1;
  for (int64_t count = 0; result.verdict == Verdict::pass && result.sweep_points >= count / ways;
       ++count) {
    const int64_t nth = count / ways + 1;
    Attempt attempt(supply_, options, selected,
                    {nth, static_cast<SyncJournal::Names>(count % ways), omitted});
    CaseResult latest = attempt.run();
    if (nth > 1 && latest.sweep_points == 0 && latest.verdict == Verdict::pass) break;
    latest.refused_steps.merge(result.refused_steps);
    if (latest.unchecked.empty()) latest.unchecked = result.unchecked;
    result = std::move(latest);
    due = attempt.due();
    due_of_pytorch = attempt.due_of_pytorch();
  }

  // `bench` loads the very saves that it times, and times no refusal.
  if (result.verdict == Verdict::pass && !options.timed) run_controls(selected, options, result);
  if (result.verdict == Verdict::error && !is_built_in(subject.name))
    excuse_own_format(selected, options, result);
  if (result.verdict == Verdict::pass && !result.unchecked.empty()) {
    result.verdict = Verdict::skip;
    result.skip_reason = result.unchecked;
  }

  if (result.verdict == Verdict::pass && !due.empty()) {
    result.verdict = Verdict::fixed;
    result.known_failure = due[0];
  } else if (const KnownFailure* known = find_description(due, result)) {
    result.verdict = Verdict::known;
    result.known_failure = *known;
  } else if (result.verdict != Verdict::pass && result.verdict != Verdict::skip) {
    const auto shared = std::ranges::find(due_of_pytorch, result.step, &KnownFailure::step);
    if (shared != due_of_pytorch.end()) result.pytorchs_too = *shared;
  }
  if (result.verdict == Verdict::skip) result.problems.clear();
  if (result.verdict == Verdict::known || result.verdict == Verdict::skip) result.logs.clear();
  if (!result.logs.empty()) supply_.scratch.keep_logs();
  if (result.problems.empty()) result.step = 0;
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

// A control that fails takes the place of the result, at the step that it is for.
void Runner::run_controls(const SelectedCase& selected, const RunnerOptions& options,
                          CaseResult& result) {
  const Case scenario = selected.file->scenario.make_case(selected.index);
  const CaseHistory history{std::max(result.steps_passed, result.stopped_at), result.refused_steps};
  for (const std::vector<Control>& choices :
       controls_for(scenario, history, options.subject.is_reference)) {
    std::optional<CaseResult> outcome;
    for (const Control& control : choices) {
      SelectedCase varied{selected.file, selected.index, selected.name, selected.description};
      try {
        varied.outline =
            outline(with_control(scenario, control), {options.seed, options.platform.device});
      } catch (const ScenarioError&) {
        continue;
      }
      outcome = Attempt(supply_, options, varied, {.control = control}).run();
      outcome->control = purpose_of(control);
      break;
    }
    const int number = choices[0].step;
    if (!outcome || outcome->verdict == Verdict::skip) {
      // The other controls still run, so that this hides no failure.
      result.unchecked =
          fmt::format("{}: step {} proves nothing, since its control cannot run",
                      outcome ? outcome->skip_reason : "no control fits the case", number);
    } else if (outcome->verdict != Verdict::pass) {
      result = std::move(*outcome);
      result.step = number;
      result.line = scenario.steps[number - 1].where.line;
      result.op = scenario.steps[number - 1].op_name;
      return;
    }
  }
}

// A subject with a format of its own cannot be expected to trade checkpoints with a built-in one.
void Runner::excuse_own_format(const SelectedCase& selected, const RunnerOptions& options,
                               CaseResult& result) {
  if (result.step == 0 || !result.control.empty()) return;
  const auto pair =
      saver_and_loader(selected.file->scenario.make_case(selected.index), result.step);
  if (!pair || !(is_built_in(pair->first) || is_built_in(pair->second))) return;
  const auto& [saver, loader] = *pair;
  if (saver != "tested" && loader != "tested") return;
  constexpr int kLoadOfTheOthers = 7;
  const SelectedCase probe = built_in_case("format",
                                           fmt::format(R"(
    ranks = 1
    state.one.weight = {{ tensor = [4] }}
    step = [
      {{ op = "save", from = "one", checkpoint = "own" }},
      {{ op = "mutate", state = "one" }},
      {{ op = "load", checkpoint = "own", into = "one" }},
      {{ op = "restart", subject = "{}" }},
      {{ op = "save", from = "one", checkpoint = "traded" }},
      {{ op = "restart", subject = "{}" }},
      {{ op = "load", checkpoint = "traded", into = "one" }},
    ])",
                                                       saver, loader),
                                           {options.seed, options.platform.device});
  const CaseResult traded = Attempt(supply_, options, probe, {}).run();
  if (traded.verdict != Verdict::error || traded.step != kLoadOfTheOthers) return;
  result.verdict = Verdict::skip;
  result.skip_reason = fmt::format(
      "the subject has a format of its own: it loads its own checkpoints, but trades none with {}",
      saver == "tested" ? loader : saver);
}

SubjectProgram Runner::restart_subject(const Name& name, const ScenarioFile& file,
                                       const RunnerOptions& options) {
  if (name.value == "tested") return options.subject;
  try {
    return find_subject(name.value, file.path.parent_path(), options.python);
  } catch (const UsageError& error) {
    throw ScenarioError(name.where, error.what(),
                        "a path is relative to the scenario; \"tested\" is the run's own subject");
  }
}

}  // namespace harness
