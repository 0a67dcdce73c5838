#include "resume/trial.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness::resume {
namespace {

constexpr const char* kNotDeterministic =
    "the program is not deterministic: two resumes from one folder computed different weights";
constexpr const char* kRoundsDifferently =
    "the first step after a resume rounds its gradients differently, as DDP's does on more than "
    "two ranks";

Divergence mismatch_divergence(const std::vector<ItemMismatch>& mismatches) {
  const ItemMismatch& first = mismatches.front();
  return {"checkpoint " + first_number_masked(first.expected.key),
          {first.describe() +
           (mismatches.size() > 1 ? fmt::format(", with {} more", mismatches.size() - 1) : "") +
           ": the program saves it, but has not restored it"}};
}

const ItemMismatch* find_mismatch(const ResumedRun& run, const ItemMismatch& like) {
  const auto found =
      std::ranges::find(run.checkpoints.mismatches, like.expected, &ItemMismatch::expected);
  return found == run.checkpoints.mismatches.end() ? nullptr : &*found;
}

std::optional<Divergence> prefixed(std::optional<Divergence> divergence, const std::string& line) {
  if (divergence) divergence->lines.insert(divergence->lines.begin(), line);
  return divergence;
}

}  // namespace

ResumedRun Judge::run_and_confirm(const ResumeRequest& request) {
  ResumedRun run = resumer_.resume(request, on_tick_);
  const size_t jobs = resumer_.jobs();
  if (!run.failure || jobs == 1 || confirmed_.contains(run.failure->cause)) return run;
  resumer_.set_jobs(1);
  ResumedRun alone = resumer_.resume(request, on_tick_);
  if (alone.failure && alone.failure->cause == run.failure->cause) {
    confirmed_.insert(run.failure->cause);
    resumer_.set_jobs(jobs);
  }
  return alone;
}

const ResumedRun& Judge::new_run(const ResumeRequest& request) {
  if (!new_run_) new_run_ = run_and_confirm({{request.state.timeline, 0}, request.command, true});
  return *new_run_;
}

std::optional<Divergence> Judge::in_length(const ResumedRun& run) const {
  if (!run.has_ended || !run.alignment || run.alignment->has_other_layout) return std::nullopt;
  const TrainingSteps& recorded = recording_.steps;
  for (const auto& [rank, steps] : recorded.by_rank) {
    const int last = run.alignment->step + run.steps.taken_by(rank) - run.alignment->skipped;
    if (last == recorded.taken_by(rank) || !repeats_command_) continue;
    // Steps past the end do no harm if they leave the weights alone, as at a learning rate of 0.
    if (last > recorded.taken_by(rank) && run.steps.taken_by(rank) > 0 && run.alignment->step > 0 &&
        std::ranges::all_of(run.steps.by_rank.at(rank).back().after, [&](const StateItem& item) {
          const StateItem* final = find_item(steps.back().after, item.key);
          return final != nullptr && final->has_value_of(item);
        })) {
      continue;
    }
    return Divergence{
        "length",
        {fmt::format("rank {}  ends after step {}, but the recorded run after step {}: the step "
                     "counter does not match the weights",
                     rank, recorded.shown_step(last),
                     recorded.shown_step(recorded.taken_by(rank)))}};
  }
  return std::nullopt;
}

// A start that has restored nothing is right if it does what a start in an empty folder does.
std::optional<Divergence> Judge::judge_new_start(const ResumeRequest& request,
                                                 const ResumedRun& run) {
  const Alignment& alignment = run.alignment.value();
  const std::string heading =
      "started from the beginning, but not as in an empty folder: it has restored a part of the "
      "state";
  if (alignment.has_other_layout || request.state.moment == 0) return std::nullopt;
  if (auto length = in_length(run)) return prefixed(length, "started without the saved weights");
  if (alignment.has_new_weights || run.use.examined().empty()) return std::nullopt;
  const StepComparison comparison(recording_.steps, run.steps, alignment);
  const std::optional<Divergence> divergence = comparison.in_later_steps();
  if (!divergence || !inexactness_.empty()) return std::nullopt;
  const ResumedRun& control = new_run(request);
  if (!control.alignment ||
      StepComparison(recording_.steps, control.steps, *control.alignment).in_later_steps()) {
    return std::nullopt;
  }
  return prefixed(Divergence{"partly new", divergence->lines}, heading);
}

std::optional<Divergence> Judge::judge_checkpoints(const ResumeRequest& request,
                                                   const ResumedRun& run, Trial& trial) {
  std::vector<ItemMismatch> mismatches = run.checkpoints.mismatches;
  const auto is_measurement = [&](const ItemMismatch& each) {
    return measurements_.contains(each.expected.key);
  };
  std::erase_if(mismatches, is_measurement);
  if (!mismatches.empty() && std::ranges::all_of(mismatches, &ItemMismatch::may_be_measurement) &&
      !confirmed_.contains(mismatch_divergence(mismatches).cause)) {
    const ResumedRun second = run_and_confirm(request);
    for (const ItemMismatch& each : mismatches) {
      const ItemMismatch* again = find_mismatch(second, each);
      if (!second.failure && (again == nullptr || again->found != each.found))
        measurements_.insert(each.expected.key);
    }
    std::erase_if(mismatches, is_measurement);
  }
  trial.evidence.checkpoint_items = run.checkpoints.equal_items;
  if (mismatches.empty()) return std::nullopt;
  confirmed_.insert(mismatch_divergence(mismatches).cause);
  return prefixed(mismatch_divergence(mismatches),
                  "the later steps are right, but the next checkpoint differs");
}

std::optional<Divergence> Judge::judge_later_steps(const ResumeRequest& request,
                                                   const ResumedRun& run, Trial& trial) {
  const StepComparison comparison(recording_.steps, run.steps, run.alignment.value());
  std::optional<Divergence> divergence = comparison.in_later_steps();
  if (!divergence) {
    trial.evidence.later_steps = comparison.steps();
    if (auto length = in_length(run)) return length;
    return judge_checkpoints(request, run, trial);
  }
  const std::optional<Divergence> repeatable = comparison.in_repeatable_parts(nullptr);
  if (repeatable && (repeatable->cause == "generator" || confirmed_.contains(repeatable->cause))) {
    return repeatable->cause == divergence->cause ? divergence : repeatable;
  }
  if (inexactness_.empty() && confirmed_.contains(divergence->cause)) return divergence;
  if (inexactness_.empty() && comparison.differs_by_rounding()) inexactness_ = kRoundsDifferently;
  // Two runs of a program that is only slightly random can agree by chance.
  const int tries = !inexactness_.empty() ? (repeatable ? 1 : 0) : repeatable ? 1 : 2;
  for (int i = 0; i < tries; ++i) {
    const ResumedRun second = run_and_confirm(request);
    if (!second.alignment || second.alignment->step != run.alignment->step) return divergence;
    const StepComparison other(recording_.steps, second.steps, *second.alignment);
    if (inexactness_.empty() && !comparison.computes_the_same_as(other))
      inexactness_ = kNotDeterministic;
    if (inexactness_.empty()) continue;
    divergence = comparison.in_repeatable_parts(&other);
    break;
  }
  if (tries == 0) divergence.reset();
  if (divergence) confirmed_.insert(divergence->cause);
  trial.evidence.limit = inexactness_;
  return divergence ? divergence : in_length(run);
}

std::optional<Divergence> Judge::judge_steps(const ResumeRequest& request, const ResumedRun& run,
                                             Trial& trial) {
  if (run.steps.by_rank.empty()) {
    trial.step = recording_.total_steps();
    return std::nullopt;
  }
  if (!run.alignment) {
    trial.verdict = Verdict::skip;
    return Divergence{
        "other model",
        {"the resumed model has no parameter in common with the recorded one. With other "
         "ranks, only replicated tensors and DTensors can be compared"}};
  }
  const Alignment& alignment = *run.alignment;
  if (alignment.step == 0) return judge_new_start(request, run);
  const StepComparison comparison(recording_.steps, run.steps, alignment);
  if (auto divergence = comparison.in_restored_state(trial.evidence.restored_values))
    return divergence;
  if (alignment.has_other_layout) {
    trial.evidence.limit = fmt::format("the layout changes, from {} to {}",
                                       plural(recording_.steps.ranks(), "rank"), run.steps.ranks());
    return std::nullopt;
  }
  std::optional<Divergence> divergence = judge_later_steps(request, run, trial);
  const bool should_save = std::ranges::any_of(
      recording_.saves.list, [&](const Save& save) { return save.step > alignment.step + 1; });
  if (!divergence && run.has_ended && should_save && repeats_command_ && !run.use.written_at("")) {
    divergence = {"no saves", {"it then trains to the end without saving again"}};
  }
  return prefixed(
      divergence,
      fmt::format("resumed at step {}; the {} right", recording_.steps.shown_step(alignment.step),
                  comparison.steps() > 0 ? "restored state is" : "weights are"));
}

// Without steps, the saves that the program repeats show where it resumed, and the files that it
// ends with are all that can be compared.
std::optional<Divergence> Judge::judge_files_alone(const ResumeRequest& request,
                                                   const ResumedRun& run, Trial& trial) {
  const auto saves = [&](const FolderUse& use) {
    return static_cast<int>(
        std::ranges::count(use.named(), recording_.saves.counted_name, first_number_masked));
  };
  trial.step = std::max(0, saves(recording_.use) - saves(run.use));
  trial.has_trained = true;
  trial.evidence.checkpoint_items = run.checkpoints.equal_items;
  std::vector<ItemMismatch> mismatches = run.checkpoints.mismatches;
  std::erase_if(mismatches,
                [&](const ItemMismatch& each) { return measurements_.contains(each.checkpoint); });
  if (mismatches.empty()) return std::nullopt;
  if (!confirmed_.contains(mismatch_divergence(mismatches).cause)) {
    std::this_thread::sleep_for(
        std::chrono::seconds(1));  // So that a time in whole seconds changes.
    const ResumedRun second = run_and_confirm(request);
    const ResumedRun& control = new_run(request);
    bool is_undecided = false;
    std::erase_if(mismatches, [&](const ItemMismatch& each) {
      const ItemMismatch* again = find_mismatch(second, each);
      if (find_mismatch(control, each) == nullptr ||
          (again != nullptr && again->found == each.found))
        return false;
      if (each.may_be_measurement() && each.expected.kind == ItemDigest::Kind::value) {
        measurements_.insert(each.checkpoint);
      } else {
        is_undecided = trial.step > 0;
      }
      return true;
    });
    if (mismatches.empty() && !is_undecided) return std::nullopt;
    if (mismatches.empty()) {
      trial.verdict = Verdict::skip;
      return Divergence{"undecided",
                        {"the program's files differ from run to run, and it takes no optimizer "
                         "step whose state could be compared"}};
    }
    confirmed_.insert(mismatch_divergence(mismatches).cause);
  }
  return prefixed(mismatch_divergence(mismatches),
                  "it ends with other files than the uninterrupted run");
}

Trial Judge::judge(const ResumeRequest& request) {
  ResumedRun run = run_and_confirm(request);
  Trial trial{.state = request.state,
              .command = request.command,
              .has_trained = !run.steps.by_rank.empty(),
              .last_save = run.last_save};
  if (run.alignment) {
    trial.step = run.alignment->step;
    trial.has_other_layout = run.alignment->has_other_layout;
  }
  std::optional<Divergence> divergence;
  if (run.failure) {
    trial.verdict = run.failure->verdict;
    trial.output = run.failure->output;
    divergence = {run.failure->cause, {run.failure->text}};
    if (run.alignment) {
      divergence->lines.push_back(fmt::format("it had resumed at step {}, and failed later",
                                              recording_.steps.shown_step(run.alignment->step)));
    }
  } else {
    divergence = recording_.has_steps() ? judge_steps(request, run, trial)
                                        : judge_files_alone(request, run, trial);
    if (!divergence && !run.checkpoints.damaged.empty()) {
      const FileRemark& file = run.checkpoints.damaged.front();
      divergence = {"damaged",
                    {fmt::format("the resumed run leaves {} damaged: {}", file.path, file.reason)}};
    }
    if (divergence && trial.verdict == Verdict::pass) trial.verdict = Verdict::wrong;
  }
  if (divergence) trial.divergence = std::move(*divergence);
  trial.use = std::move(run.use);
  return trial;
}

}  // namespace harness::resume
