#include "resume/resume_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "resume/case_report.h"
#include "resume/lost_work.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness::resume {
namespace {

// Whether `again` has all the words of `command`, and so only adds to it, as with a --resume flag.
bool only_adds_to(const std::vector<std::string>& command, const std::vector<std::string>& again) {
  return std::ranges::all_of(
      command, [&](const std::string& word) { return std::ranges::count(again, word) > 0; });
}

// A pass must rest on at least one resume whose result was compared.
void require_evidence(const Recording& recording, const MomentResults& results) {
  std::string reason;
  for (const MomentResult& result : results) {
    const Evidence& evidence = result.trial->evidence;
    if (result.verdict() == Verdict::skip) {
      reason = result.divergence().lines.front();
    } else if (result.verdict() != Verdict::pass ||
               (result.step > 0 && evidence.restored_values + evidence.checkpoint_items > 0)) {
      return;
    }
  }
  if (reason.empty() && recording.has_steps()) {
    reason = fmt::format(
        "no checkpoint under {{out}} is followed by one of the program's {}. Let it save earlier, "
        "or train longer",
        plural(recording.steps.shown_step(recording.total_steps()), "step"));
  } else if (reason.empty()) {
    reason =
        "no step of a PyTorch optimizer was seen, and no resume from a save left files that could "
        "be compared. If the "
        "command sets PYTHONPATH, it must add to the variable and not replace it";
  }
  throw UsageError(with_output("there is nothing to compare: " + reason, recording.output_tail));
}

void check_in(const ProgramSetting& setting, const ResumeOptions& options,
              const ResumeObserver& observer) {
  auto case_start = Clock::now();
  Recording recording(setting, options.command, options.timeout, observer.progress);
  const std::vector<std::string>& again = options.again.empty() ? options.command : options.again;
  Resumer resumer(setting, recording, options.timeout, options.jobs);
  std::optional<Sweep> sweep;
  std::string stage = "clean";
  auto next_progress = Clock::now();
  Judge judge(recording, resumer, only_adds_to(options.command, again), [&] {
    if (Clock::now() < next_progress) return;
    next_progress = seconds_from_now(0.5);
    const auto [done, asked] = sweep.value().progress();
    observer.progress(
        fmt::format("{}: start {}, {} of {} folders judged", stage, resumer.starts(), done, asked));
  });
  sweep.emplace(recording, judge, options.command, again);
  CaseReporter reporter(recording, *sweep, options.keep, setting.working_folder);
  const auto report = [&](const std::string& name, Clock::time_point end) {
    if (std::ranges::count(options.cases, name) == 0) return;
    CaseResult result = reporter.report(name);
    result.seconds = std::chrono::duration<double>(end - std::exchange(case_start, end)).count();
    observer.finished(std::move(result));
  };

  // Whether a clean resume has lost work depends on the moments around it.
  sweep->resolve_clean();
  const auto clean_end = Clock::now();
  stage = "kill";
  sweep->resolve_all(Interruption::kill);
  MomentResults& after_kill = sweep->results(Interruption::kill);
  mark_lost_work(recording, sweep->clean_moments(), after_kill);
  require_evidence(recording, after_kill);
  report("clean", clean_end);
  report("kill", Clock::now());

  if (std::ranges::count(options.cases, "power_cut") == 0) return;
  stage = "power_cut";
  for (const Interruption each :
       {Interruption::power_cut_synced_names, Interruption::power_cut_all_names}) {
    sweep->resolve_all(each);
    mark_lost_work_after_power_cut(recording, sweep->clean_moments(), after_kill,
                                   sweep->results(each));
  }
  report("power_cut", Clock::now());
}

}  // namespace

void check_resume(const ResumeOptions& options, Scratch& scratch, const ResumeObserver& observer) {
  const std::filesystem::path folder = std::filesystem::canonical(scratch.make_folder("program"));
  std::filesystem::create_directory(folder / "out");
  const auto discard = [&](const std::filesystem::path* /*folder*/) { scratch.discard(folder); };
  const std::unique_ptr<const std::filesystem::path, decltype(discard)> cleanup(&folder, discard);
  check_in({scratch, std::filesystem::absolute(options.working_folder), folder / "out",
            options.first_on_path},
           options, observer);
}

}  // namespace harness::resume
