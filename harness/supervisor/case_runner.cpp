#include "supervisor/case_runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "checker/value_origin.h"
#include "supervisor/attempt.h"
#include "values/errors.h"
#include "verdict/known_failures.h"

namespace harness {
namespace {

bool is_built_in(const std::string& subject) {
  return subject == "reference" || subject == "pytorch";
}

// Returns whether the case has a job and never calls the subject. A job's own steps run the
// harness's code and PyTorch's, whatever the subject is.
bool only_trains(const Case& scenario) {
  return !scenario.jobs.empty() && std::ranges::none_of(scenario.steps, [](const Step& step) {
    return info_of(step.operation).performer == Performer::subject;
  });
}

// A checkpoint that one subject saves and another loads. Both are named as in a restart step.
struct Handover {
  std::string saver;
  std::string loader;
  bool keeps_per_rank = false;
};

// Returns the handover, if `step` loads a checkpoint that another subject saved.
std::optional<Handover> handover_at(const Case& scenario, int step) {
  const auto* load = std::get_if<op::Load>(&scenario.steps.at(step - 1).operation);
  if (load == nullptr) return std::nullopt;
  Handover handover{.loader = "tested"};
  for (int earlier = 0; earlier < step; ++earlier) {
    const Operation& operation = scenario.steps[earlier].operation;
    const auto* restart = std::get_if<op::Restart>(&operation);
    const auto* save = std::get_if<op::Save>(&operation);
    if (restart != nullptr && restart->subject) handover.loader = restart->subject->value;
    if (save != nullptr && save->checkpoint.value == load->checkpoint.value) {
      handover.saver = handover.loader;
      handover.keeps_per_rank = !save->keep_per_rank.empty();
    }
  }
  if (handover.saver.empty() || handover.saver == handover.loader) return std::nullopt;
  return handover;
}

// No format says where per-rank leaves go, so a built-in subject and another cannot be expected to
// find each other's. If the case failed at such a load, `result` becomes a skip.
void skip_if_per_rank_handover(const Case& scenario, const std::string& tested,
                               CaseResult& result) {
  if (result.step == 0 || !result.control.empty()) return;
  const auto handover = handover_at(scenario, result.step);
  if (!handover || !handover->keeps_per_rank) return;
  const std::string saver = handover->saver == "tested" ? tested : handover->saver;
  const std::string loader = handover->loader == "tested" ? tested : handover->loader;
  if (saver == loader || !(is_built_in(saver) || is_built_in(loader))) return;
  result.verdict = Verdict::skip;
  result.skip_reason =
      fmt::format("each subject stores per-rank leaves in its own way: {} cannot load those of {}",
                  loader, saver);
}

// Returns whether a train step on the interpreter of --restart-python has given other bits than the
// same training did before, and nothing else is wrong.
bool has_diverged_after_an_upgrade(const CaseResult& result) {
  const auto is_about_trained_values = [](const Problem& each) {
    const std::string& path = each.finding.path;
    return (path.starts_with("model/") || path.starts_with("optim/state/")) &&
           !path.ends_with("/step");
  };
  return result.verdict == Verdict::wrong && result.op == op::Train::kInfo.name &&
         result.control.empty() && result.software.back().on_restart_python &&
         result.software.front().versions != result.software.back().versions &&
         std::ranges::all_of(result.problems, is_about_trained_values) &&
         result.problems.at(0).finding.text.find(kTrainingDiverged) != std::string::npos;
}

const KnownFailure* find_known_failure(const std::vector<KnownFailure>& expected_failures,
                                       const CaseResult& result) {
  const auto found = std::ranges::find_if(expected_failures, [&](const KnownFailure& known) {
    return matches_failure(known, result.step, result.verdict, result.problems);
  });
  return found == expected_failures.end() ? nullptr : &*found;
}

}  // namespace

CaseResult CaseRunner::run(const SelectedCase& selected, const SubjectProgram& subject,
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
            .ranks = selected.analysis.first.ranks,
            .skip_reason = "the case calls none of the subject's functions"};
  }
  CaseResult result;
  KnownFailuresMet entries;
  // One attempt is usually enough. A sweep goes on for as long as its fault fires and the case
  // passes, and a power cut needs an attempt for each way in which it can turn out.
  const int ways = scenario.cuts_power() ? SyncJournal::kWaysToLoseNames : 1;
  for (int64_t count = 0; result.verdict == Verdict::pass && result.sweep_points >= count / ways;
       ++count) {
    const int64_t nth = count / ways + 1;
    Attempt attempt(source_, options, selected,
                    {nth, static_cast<SyncJournal::Names>(count % ways), omitted});
    CaseResult latest = attempt.run();
    if (nth > 1 && latest.sweep_points == 0 && latest.verdict == Verdict::pass) break;
    latest.refused_steps.merge(result.refused_steps);
    if (latest.unchecked_reason.empty()) latest.unchecked_reason = result.unchecked_reason;
    result = std::move(latest);
    entries = attempt.known_failures();
  }

  // `bench` needs no controls: it loads the very saves that it times, and it times no refusal.
  if (result.verdict == Verdict::pass && !options.timed) run_controls(selected, options, result);
  if (result.verdict == Verdict::error || result.verdict == Verdict::wrong)
    skip_if_per_rank_handover(scenario, subject.name, result);
  if (result.verdict == Verdict::error && !is_built_in(subject.name))
    skip_if_own_format(selected, options, result);
  if (has_diverged_after_an_upgrade(result))
    skip_if_releases_round_differently(selected, options, result);
  if (result.verdict == Verdict::pass && !result.unchecked_reason.empty()) {
    result.verdict = Verdict::skip;
    result.skip_reason = result.unchecked_reason;
  }

  if (result.verdict == Verdict::pass && !entries.required.empty()) {
    result.verdict = Verdict::fixed;
    result.known_failure = entries.required[0];
  } else if (const KnownFailure* known = find_known_failure(entries.allowed, result)) {
    result.verdict = Verdict::known;
    result.known_failure = *known;
  } else if (result.verdict != Verdict::pass && result.verdict != Verdict::skip) {
    const auto shared = std::ranges::find(entries.of_pytorch, result.step, &KnownFailure::step);
    if (shared != entries.of_pytorch.end()) result.shared_with_pytorch = *shared;
    result.has_unnamed_known_error =
        result.verdict == Verdict::error &&
        std::ranges::any_of(entries.allowed, [&](const KnownFailure& each) {
          return each.step == result.step && each.exception.empty() &&
                 std::ranges::count(each.verdicts, Verdict::error) > 0;
        });
  }
  if (result.verdict == Verdict::skip) result.problems.clear();
  if (result.verdict == Verdict::known || result.verdict == Verdict::skip) result.logs.clear();
  if (!result.logs.empty()) source_.scratch.keep_logs();
  if (result.problems.empty()) result.step = 0;
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

// Runs the controls of a case that has passed (scenario/controls.h). If one fails, its result
// replaces `result`, and is attributed to the step that the control is for.
void CaseRunner::run_controls(const SelectedCase& selected, const RunnerOptions& options,
                              CaseResult& result) {
  const Case scenario = selected.file->scenario.make_case(selected.index);
  const CaseHistory history{std::max(result.steps_passed, result.stopped_at_step),
                            result.refused_steps};
  for (const std::vector<Control>& choices :
       controls_for(scenario, history, options.subject.is_reference)) {
    std::optional<CaseResult> outcome;
    for (const Control& control : choices) {
      SelectedCase varied{selected.file, selected.index, selected.name, selected.description};
      try {
        varied.analysis =
            analyze_case(with_control(scenario, control), {options.seed, options.platform.device});
      } catch (const ScenarioError&) {
        continue;
      }
      outcome = Attempt(source_, options, varied, {.control = control}).run();
      outcome->control = purpose_of(control);
      outcome->failed_control = control;
      break;
    }
    const int number = choices[0].step;
    if (!outcome || outcome->verdict == Verdict::skip) {
      // The remaining controls still run, so that this skip hides no failure.
      result.unchecked_reason =
          fmt::format("{}: step {} proves nothing, since its control cannot run",
                      outcome ? outcome->skip_reason : "no control fits the case", number);
    } else if (outcome->verdict != Verdict::pass) {
      result = std::move(*outcome);
      result.step = number;
      result.line = scenario.steps[number - 1].where.line;
      result.op = scenario.steps[number - 1].op_name();
      return;
    }
  }
}

// A subject with a format of its own cannot be expected to exchange checkpoints with a built-in
// subject. If the case failed at such a load, a minimal probe case finds out whether that is the
// cause, and `result` then becomes a skip.
void CaseRunner::skip_if_own_format(const SelectedCase& selected, const RunnerOptions& options,
                                    CaseResult& result) {
  if (result.step == 0 || !result.control.empty()) return;
  const auto handover = handover_at(selected.file->scenario.make_case(selected.index), result.step);
  if (!handover || !(is_built_in(handover->saver) || is_built_in(handover->loader))) return;
  const std::string& saver = handover->saver;
  const std::string& loader = handover->loader;
  if (saver != "tested" && loader != "tested") return;
  constexpr int kCrossLoadStep = 7;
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
  const CaseResult traded = Attempt(source_, options, probe, {}).run();
  if (traded.verdict != Verdict::error || traded.step != kCrossLoadStep) return;
  result.verdict = Verdict::skip;
  result.skip_reason = fmt::format(
      "the subject has a format of its own: it loads its own checkpoints, but trades none with {}",
      saver == "tested" ? loader : saver);
}

// Two releases of PyTorch round differently, so a job that resumes on the other one trains to other
// bits through no fault of its checkpoint. If the new release alone passes the step, `result`
// becomes a skip.
void CaseRunner::skip_if_releases_round_differently(const SelectedCase& selected,
                                                    RunnerOptions options, CaseResult& result) {
  options.python = options.restart_python;
  if (options.subject.is_python) options.subject = options.subject.on_interpreter(options.python);
  if (Attempt(source_, options, selected, {}).run().steps_passed < result.step) return;
  result.verdict = Verdict::skip;
  result.skip_reason = fmt::format(
      "the two releases train to different bits: the steps before step {} passed, and so does that "
      "step on the second release alone",
      result.step);
}

SubjectProgram CaseRunner::restart_subject(const Name& name, const ScenarioFile& file,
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
