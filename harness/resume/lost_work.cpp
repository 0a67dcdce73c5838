#include "resume/lost_work.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness::resume {
namespace {

std::string position(const Recording& recording, int step) {
  if (step == 0) return "the beginning";
  return fmt::format("{} {}", recording.has_steps() ? "step" : "save",
                     recording.steps.shown_step(step));
}

bool is_sound(const MomentResult& result) {
  return result.step && result.verdict() == Verdict::pass;
}

bool has_resumed(const MomentResult& result) {
  return result.step > 0 && result.trial->has_trained;
}

std::string without_numbers(const std::string& path) {
  std::string pattern = name_pattern(path);
  const auto repeats =
      std::ranges::unique(pattern, [](char one, char other) { return one == '#' && other == '#'; });
  pattern.erase(repeats.begin(), repeats.end());
  return pattern;
}

// `floors` gives, by moment, a step that must be reached from then on.
void mark_steps_back(const Recording& recording, const std::map<size_t, int>& floors,
                     const char* cause, const char* reason, MomentResults& results) {
  int best = 0;
  for (size_t moment = 0; moment < results.size(); ++moment) {
    MomentResult& result = results[moment];
    if (floors.contains(moment)) best = std::max(best, floors.at(moment));
    if (result.step && result.trial->verdict <= Verdict::wrong) best = std::max(best, *result.step);
    if (!is_sound(result) || result.step >= best) continue;
    result.regression = {
        cause,
        {fmt::format("work is lost: it resumes from {}, although {} {}",
                     position(recording, result.step.value()), position(recording, best), reason)}};
  }
}

void mark_never_resuming(const Recording& recording, MomentResults& results) {
  const auto first = std::ranges::find_if(recording.saves.list, [&](const Save& save) {
    return save.step > 0 && save.step < recording.total_steps();
  });
  if (first == recording.saves.list.end() || std::ranges::any_of(results, has_resumed)) return;
  for (size_t moment = recording.moment_at(first->end); moment < results.size(); ++moment) {
    MomentResult& result = results[moment];
    if (!is_sound(result) || result.step != 0) continue;
    const std::string opened = largest_opened(*result.trial, recording.log);
    result.regression = {
        "never resumes",
        {"it never resumes: it starts from the beginning, whatever has been saved",
         opened.empty() ? "it opens no file under {out}"
                        : "it opens " + opened + ", but does not train on with any saved weights"}};
  }
}

// Each save that writes a file like the one which the program resumes from must take it further,
// by the time of the next such save. One in the background may be published a save late.
void mark_unused_saves(const Recording& recording, const std::vector<size_t>& clean_moments,
                       MomentResults& results) {
  const auto resumed = std::ranges::find_if(results, has_resumed);
  if (resumed == results.end()) return;
  const FolderTimeline& timeline = *results[0].trial->state.timeline;
  const std::string pattern = without_numbers(largest_opened(*resumed->trial, recording.log));
  std::vector<std::pair<size_t, std::string>> written;  // Each such save, with its file.
  for (size_t save = 0; save < recording.saves.list.size(); ++save) {
    for (const auto& [path, entry] : timeline.under("", clean_moments[save])) {
      if (without_numbers(path) != pattern ||
          entry == timeline.at(path, recording.moment_at(recording.saves.list[save].begin)))
        continue;
      written.emplace_back(save, path);
      break;
    }
  }
  const size_t lag = recording.saves.is_asynchronous ? 2 : 1;
  std::vector<int> reached;
  for (size_t i = 0; i < written.size(); ++i) {
    const auto& [index, path] = written[i];
    const Save& save = recording.saves.list[index];
    const size_t end =
        i + 1 < written.size()
            ? recording.moment_at(recording.saves.list[written[i + 1].first].begin) + 1
            : results.size();
    int& best = reached.emplace_back(0);
    for (size_t moment = recording.moment_at(save.begin); moment < end; ++moment)
      best = std::max(best, results[moment].step.value_or(0));
    if (i < lag || reached[i - lag] == 0 || best > reached[i - lag] || best >= save.step) continue;
    for (size_t moment = clean_moments[index]; moment < end; ++moment) {
      if (!is_sound(results[moment])) continue;
      results[moment].regression = {
          "unused save",
          {fmt::format("work is lost: it resumes from {}, although {} has been saved since",
                       position(recording, results[moment].step.value()), path)}};
    }
  }
}

void mark_skipped_work(const Recording& recording, MomentResults& results) {
  // Other ranks may get through the same data in fewer steps.
  if (!recording.has_steps() || std::ranges::any_of(results, [](const MomentResult& each) {
        return each.trial->has_other_layout;
      }))
    return;
  for (size_t moment = 0; moment < results.size(); ++moment) {
    MomentResult& result = results[moment];
    if (!is_sound(result) || result.trial->has_trained ||
        recording.step_at(moment) >= recording.total_steps())
      continue;
    result.regression = {
        "no training",
        {fmt::format("it ends without taking a step, although it was interrupted at step {} of {}",
                     recording.steps.shown_step(recording.step_at(moment)),
                     recording.steps.shown_step(recording.total_steps()))}};
    result.step.reset();
  }
}

}  // namespace

std::string largest_opened(const Trial& trial, const ChangeLog& log) {
  const std::vector<std::string> files = trial.use.opened(trial.state);
  if (files.empty()) return "";
  return std::ranges::max(files, {}, [&](const std::string& path) {
    return log.size_of(trial.state.at(path).version);
  });
}

void mark_lost_work(const Recording& recording, const std::vector<size_t>& clean_moments,
                    MomentResults& results) {
  mark_skipped_work(recording, results);
  mark_never_resuming(recording, results);
  mark_unused_saves(recording, clean_moments, results);
  mark_steps_back(recording, {}, "lost work", "could be resumed from at an earlier moment",
                  results);
}

void mark_lost_work_after_power_cut(const Recording& recording,
                                    const std::vector<size_t>& clean_moments,
                                    const MomentResults& after_kill, MomentResults& results) {
  for (size_t moment = 0; moment < results.size(); ++moment) {
    if (is_sound(results[moment]) && results[moment].step == after_kill[moment].step) {
      results[moment].regression = after_kill[moment].regression;
    }
  }
  mark_skipped_work(recording, results);
  // A file that only marks the job as finished need not be synced.
  std::map<size_t, int> floors;
  for (const size_t moment : clean_moments) {
    if (has_resumed(after_kill[moment])) floors[moment] = after_kill[moment].step.value();
  }
  mark_steps_back(recording, floors, "not synced", "had been saved", results);
}

}  // namespace harness::resume
