#include "resume/recording.h"

#include <fmt/format.h>

#include <algorithm>

#include "resume/call_scheduler.h"
#include "resume/change_recorder.h"
#include "resume/checkpoint_comparison.h"
#include "resume/program_failure.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness::resume {
namespace {

// Without --timeout nothing says how long the run should take, so only a lack of progress ends it.
constexpr Deadlines kRecordingDeadlines{.idle = 60, .silent = 900};

bool is_cache(const std::string& path) {
  return path.starts_with("/dev/") || path.starts_with("/proc/") || path.ends_with("/steps") ||
         std::ranges::any_of(
             std::array{"__pycache__", "/.cache/", "torchinductor", "/.triton/", "/.nv/",
                        "/torchelastic_"},
             [&](const char* part) { return path.find(part) != std::string::npos; });
}

std::string no_save_message(const Recording& recording, const std::vector<std::string>& command) {
  std::string message = recording.log.changes().empty()
                            ? "the command wrote nothing under {out}"
                            : "the command saved no checkpoint under {out}";
  if (recording.has_steps())
    message += " in its " + plural(recording.steps.shown_step(recording.total_steps()), "step");
  if (!recording.outside_writes.empty()) {
    std::vector<std::string> files(recording.outside_writes.begin(),
                                   recording.outside_writes.end());
    const size_t count = files.size();
    files.resize(std::min<size_t>(count, 3));
    message += fmt::format("; it wrote {} outside {{out}}: {}{}", plural(count, "file"),
                           join(files, ", "), count > files.size() ? ", ..." : "");
  }
  return message +
         (with_out(command, "") == command
              ? "\nput {out} where the command takes its checkpoint folder, or have it read "
                "$SHARDPROOF_OUT"
              : "\nit must save its checkpoints there, at least once before its last step");
}

}  // namespace

std::string with_output(const std::string& message, const std::string& output_tail) {
  if (trim(output_tail).empty()) return message;
  return message + "\nthe end of its output:\n  | " +
         join(split(trim(output_tail), '\n'), "\n  | ");
}

const char* call_name(const Change& change) {
  static constexpr std::array kNames = {"create", "mkdir",    "symlink", "link",
                                        "rename", "exchange", "remove",  "truncate",
                                        "write",  "fsync",    "sync"};
  return kNames[static_cast<size_t>(change.kind)];
}

Recording::Recording(const ProgramSetting& setting, const std::vector<std::string>& command,
                     std::optional<double> timeout, const ShowProgress& show)
    : log(setting.out.parent_path() / "recorded") {
  run(setting, command, timeout, show);
  saves = find_saves(log, has_steps());
  // Logs alone are no checkpoint if the program has put something else elsewhere.
  const bool has_only_logs = std::ranges::all_of(log.changes(), [&](const Change& change) {
    return change.kind != Change::Kind::write || saves.logs.contains(change.file);
  });
  if (saves.list.empty() || (has_only_logs && has_steps() && !outside_writes.empty())) {
    throw UsageError(with_output(no_save_message(*this, command), output_tail));
  }
  moments = list_moments(log);
  show("reading the checkpoints");
  final_checkpoints = digest_files(setting.out, {}, !has_steps());
}

void Recording::run(const ProgramSetting& setting, const std::vector<std::string>& command,
                    std::optional<double> timeout, const ShowProgress& show) {
  ProgramStart start(setting, command);
  ChangeRecorder recorder(setting.out, start, log);
  RankProcesses ranks(steps);
  CallScheduler scheduler(ranks, [&](const ProgramEvent& event) {
    if (event.report) return start.proceed(event);
    const ChangeOrigin origin = ranks.origin_of(event.call.thread);
    use.note(event, setting.out, origin.step);
    recorder.handle(event, origin);
  });
  start.activate(timeout ? Deadlines{timeout} : kRecordingDeadlines);
  for (auto shown = Clock::now(); !start.ending(); scheduler.poll()) {
    if (Clock::now() >= shown) {
      show(fmt::format("recording: step {}, {}", steps.most_taken(),
                       plural(log.changes().size(), "file change")));
      shown = seconds_from_now(0.5);
    }
    std::optional<ProgramEvent> event = start.next(scheduler.is_waiting() ? 2 : 10);
    if (!event) continue;
    if (event->report) {
      recorder.settle(event->call.thread);
      if (!has_steps()) start.take_outside_writes();
      ranks.note_report(event->call.thread, steps.add(*event->report).rank);
    }
    scheduler.submit(std::move(*event));
  }
  start.kill();
  seconds = start.seconds();
  output_tail = start.output_tail();
  if (const ProgramEnding& ending = start.ending().value(); !ending.is_success()) {
    const bool hung = ending.kind == ProgramEnding::Kind::hung;
    throw UsageError(
        with_output(fmt::format("the uninterrupted command {}: {}{}", hung ? "hangs" : "fails",
                                explain_failure(ending, start.log(), setting.out).text,
                                hung ? "; --timeout sets the limit" : ""),
                    output_tail));
  }
  recorder.finish({.step = steps.most_taken()});
  ranks.correct(log.changes());
  outside_writes = start.take_outside_writes();
  std::erase_if(outside_writes, [](const std::string& path) {
    std::error_code gone;
    return is_cache(path) || !std::filesystem::is_regular_file(path, gone);
  });
}

int Recording::total_steps() const {
  return has_steps() ? steps.most_taken() : log.changes().back().origin.step;
}

int Recording::step_at(size_t moment) const {
  return moment == last_moment() ? total_steps()
                                 : log.changes()[moments[moment].change].origin.step;
}

size_t Recording::moment_at(size_t change) const {
  return std::ranges::lower_bound(moments, change, {}, &Moment::change) - moments.begin();
}

std::string Recording::describe(size_t moment) const {
  if (moment == last_moment()) return "the end of the run";
  const Change& change = log.changes()[moments[moment].change];
  const bool moves = change.kind == Change::Kind::rename || change.kind == Change::Kind::exchange;
  std::string text =
      fmt::format("rank {}  {} {}{}", change.origin.rank, call_name(change),
                  moves ? change.source + " to " : "", change.path.empty() ? "{out}" : change.path);
  if (moments[moment].torn > 0)
    text += fmt::format(" at byte {}", change.offset + moments[moment].torn);
  return text;
}

bool Recording::is_whole(const FileVersion& version) const {
  const std::vector<size_t>& edits = log.edits_of(version.file);
  if (version.torn > 0 || version.edits == edits.size()) return version.torn == 0;
  const Change& next = log.changes()[edits[version.edits]];
  const bool starts_over = next.kind == Change::Kind::resize && next.offset == 0;
  return version.edits > 0 && (starts_over || saves.containing(edits[version.edits]) >
                                                  saves.containing(edits[version.edits - 1]));
}

const FolderTimeline& Recording::timeline(Interruption interruption) {
  return timelines_.try_emplace(interruption, log, moments, interruption).first->second;
}

const FolderDigests& Recording::checkpoints_of(size_t save, const std::filesystem::path& folder) {
  const auto [found, is_new] = checkpoints_.try_emplace(save);
  if (!is_new) return found->second;
  const FolderState before{&timeline(Interruption::kill), moment_at(saves.list[save].begin)};
  const FolderState after{before.timeline, moment_at(saves.list[save].end)};
  after.timeline->rebuild(after.moment, folder);
  const auto is_new_in_save = [&](const std::string& path) {
    const std::string inner = path == "." ? "" : path;
    return before.at(inner) != after.at(inner) || before.under(inner) != after.under(inner);
  };
  return found->second = digest_files(folder, is_new_in_save, false);
}

}  // namespace harness::resume
