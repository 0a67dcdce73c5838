#include "resume/resumer.h"

#include <fmt/format.h>

#include <algorithm>

#include "resume/rank_processes.h"
#include "resume/step_comparison.h"
#include "values/errors.h"

namespace harness::resume {
namespace {

// Ranks are stopped at one step, so that the folder stands still. If some do not get there within
// this time, the others are let go and the program runs to its end.
constexpr double kSecondsToStop = 10;

bool all_ranks_have_stepped(const TrainingSteps& steps, const TrainingSteps& recorded) {
  const size_t ranks = steps.ranks() == recorded.ranks() ? recorded.by_rank.size() : steps.ranks();
  return !steps.by_rank.empty() && !recorded.by_rank.empty() && steps.by_rank.size() >= ranks;
}

}  // namespace

Resumer::Resumer(const ProgramSetting& setting, Recording& recording, std::optional<double> timeout,
                 size_t jobs)
    : setting_(setting),
      recording_(recording),
      deadlines_(timeout
                     ? Deadlines{timeout}
                     : Deadlines{.total = (30 + 5 * recording.seconds) * static_cast<double>(jobs),
                                 .idle = 10 + recording.seconds}),
      jobs_(jobs) {
  if (!recording.has_steps() || recording.saves.is_asynchronous) return;
  for (size_t save = 0; save < recording.saves.list.size(); ++save) {
    if (recording.saves.list[save].last_step < recording.total_steps())
      recording.checkpoints_of(save, setting.out);
  }
}

void Resumer::set_jobs(size_t jobs) {
  jobs_ = jobs;
  if (jobs == 1) waiting_.clear();
}

std::unique_ptr<ProgramStart> Resumer::take_start(const std::vector<std::string>& command) {
  if (std::exchange(waiting_command_, command) != command) waiting_.clear();
  while (waiting_.size() < jobs_)
    waiting_.push_back(std::make_unique<ProgramStart>(setting_, command));
  std::unique_ptr<ProgramStart> start = std::move(waiting_.front());
  waiting_.pop_front();
  ++starts_;
  return start;
}

// Aligns the run as far as its steps allow. Returns whether its restored state is already wrong.
bool Resumer::is_decided(ResumedRun& run) const {
  const int steps = run.steps.fewest_taken();
  if (!all_ranks_have_stepped(run.steps, recording_.steps) ||
      (run.alignment && steps > kStepsToAlign))
    return false;
  run.alignment = align(recording_.steps, run.steps);
  if (!run.alignment) return steps >= kStepsToAlign;
  size_t values = 0;
  // A few steps more show when the weights begin to differ.
  return run.alignment->step > 0 && steps == kStepsToAlign &&
         StepComparison(recording_.steps, run.steps, *run.alignment).in_restored_state(values);
}

// Returns the save after which the run can be stopped, unless it must run to its end.
std::optional<size_t> Resumer::next_save(const ResumeRequest& request,
                                         const ResumedRun& run) const {
  const std::vector<Save>& saves = recording_.saves.list;
  if (!run.alignment || recording_.saves.is_asynchronous) return std::nullopt;
  size_t save = recording_.saves.containing(recording_.moments[request.state.moment].change);
  // A run that seems new may still load its checkpoint after a step or two.
  const int earliest = run.alignment->step == 0 ? kStepsToAlign - 1 : run.alignment->step + 1;
  while (save < saves.size() && saves[save].step < earliest) ++save;
  if (save == saves.size() || saves[save].last_step >= recording_.total_steps())
    return std::nullopt;
  return save;
}

// `expected` are checkpoints that the recorded run had at `moment`.
void Resumer::compare(const FolderDigests& expected, size_t moment, const ResumeRequest& request,
                      ResumedRun& run) const {
  const FolderTimeline& recorded = recording_.timeline(Interruption::kill);
  const Alignment alignment =
      run.alignment.value_or(Alignment{recording_.has_steps() ? recording_.total_steps() : 0});
  const std::vector<std::string> examined = run.use.examined();
  const auto inner = [](const std::string& path) { return path == "." ? std::string() : path; };
  const auto written_at = [&](const std::string& path) {
    int step = path == "." ? 0 : recorded.last_change(path, moment).origin.step;
    for (const auto& [each, entry] : recorded.under(inner(path), moment)) {
      if (!recording_.saves.logs.contains(entry.version.file))
        step = std::max(step, recorded.last_change(each, moment).origin.step);
    }
    return step;
  };
  // The checkpoints that the run did not get to repeat are of no interest, unless it is at the end.
  std::vector<const CheckpointDigest*> due;
  for (const CheckpointDigest& checkpoint : expected.checkpoints) {
    if (!recording_.saves.logs.contains(recorded.at(checkpoint.path, moment).version.file) &&
        written_at(checkpoint.path) >= std::min(alignment.step + 1, recording_.total_steps())) {
      due.push_back(&checkpoint);
    }
  }
  const auto is_wanted = [&](const std::string& path) {
    return run.use.written_at(inner(path)) ||
           std::ranges::any_of(due, [&](const CheckpointDigest* each) {
             return is_at_or_under(path, inner(each->path));
           });
  };
  if (due.empty()) return;
  const FolderDigests found = digest_files(setting_.out, is_wanted, !recording_.has_steps());
  const bool counts_steps = recording_.has_steps() && !recording_.saves.is_asynchronous;
  for (const CheckpointDigest* checkpoint : due) {
    const int due_step = written_at(checkpoint->path);
    // A program that saves by the clock writes other steps. A leftover counts if the run took it
    // for good, having looked at it.
    const auto is_counterpart = [&](const std::string& path) {
      if (const auto step = run.use.written_at(inner(path))) {
        if (!counts_steps) return first_number_masked(path) == path || path == checkpoint->path;
        return alignment.step + *step - alignment.skipped == due_step;
      }
      return is_at_or_under(path, inner(checkpoint->path)) &&
             std::ranges::count(examined, path) > 0 &&
             (!recording_.has_steps() || !recording_.is_whole(request.state.at(path).version));
    };
    compare_checkpoint(*checkpoint, found, is_counterpart, run.checkpoints);
  }
}

void Resumer::refuse_outside_checkpoints(ProgramStart& start) const {
  for (const std::string& path : start.take_outside_reads()) {
    if (!recording_.outside_writes.contains(path) || !recording_.has_steps()) continue;
    throw UsageError(
        with_output(fmt::format("the command keeps state outside {{out}}: it wrote {} while "
                                "training, and reads it when it "
                                "starts again. Only {{out}} is rebuilt, so that file must be there",
                                path),
                    start.output_tail()));
  }
}

ResumedRun Resumer::resume(const ResumeRequest& request, const std::function<void()>& on_tick) {
  const std::unique_ptr<ProgramStart> start = take_start(request.command);
  request.state.timeline->rebuild(request.state.moment, setting_.out);
  start->activate(deadlines_);
  ResumedRun run;
  RankProcesses ranks(run.steps);
  std::vector<ProgramEvent> stopped;
  Clock::time_point patience;
  bool may_stop = true;
  const auto let_go = [&] {
    for (const ProgramEvent& event : std::exchange(stopped, {})) start->proceed(event);
    may_stop = false;
  };
  for (; !start->ending(); on_tick()) {
    if (!stopped.empty() && Clock::now() > patience) let_go();
    std::optional<ProgramEvent> event = start->next(10);
    if (!event) continue;
    if (!event->report) {
      run.use.note(*event, setting_.out, ranks.origin_of(event->call.thread).step);
      start->proceed(*event);
      continue;
    }
    if (run.steps.by_rank.empty()) refuse_outside_checkpoints(*start);
    const int rank = run.steps.add(*event->report).rank;
    ranks.note_report(event->call.thread, rank);
    if (is_decided(run)) return run;
    const std::optional<size_t> save = may_stop ? next_save(request, run) : std::nullopt;
    const int enough = save ? recording_.saves.list[*save].last_step + 1 - run.alignment->step +
                                  run.alignment->skipped
                            : 0;
    if (!save || run.steps.taken_by(rank) < enough) {
      start->proceed(*event);
      continue;
    }
    if (stopped.empty()) patience = seconds_from_now(kSecondsToStop);
    stopped.push_back(std::move(*event));
    if (run.steps.fewest_taken() < enough) continue;
    if (run.steps.most_taken() == enough) {
      compare(recording_.checkpoints_of(*save, setting_.out),
              recording_.moment_at(recording_.saves.list[*save].end), request, run);
    }
    // A run that began anew although it had read a file may have kept only its step counter.
    const bool is_suspect =
        run.alignment->has_new_weights && !run.use.opened(request.state).empty();
    const bool has_evidence = run.checkpoints.equal_items + run.checkpoints.mismatches.size() > 0;
    if (!run.checkpoints.damaged.empty() || (has_evidence && !request.runs_to_end && !is_suspect)) {
      run.last_save = *save;
      return run;
    }
    let_go();
  }
  start->kill();
  if (run.steps.by_rank.empty()) refuse_outside_checkpoints(*start);
  run.has_ended = true;
  if (!run.steps.by_rank.empty() && recording_.has_steps())
    run.alignment = align(recording_.steps, run.steps);
  if (const ProgramEnding& ending = start->ending().value(); !ending.is_success()) {
    run.failure = explain_failure(ending, start->log(), setting_.out);
  } else {
    compare(recording_.final_checkpoints, recording_.last_moment(), request, run);
  }
  return run;
}

}  // namespace harness::resume
