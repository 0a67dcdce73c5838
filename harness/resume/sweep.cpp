#include "resume/sweep.h"

#include <algorithm>

#include "supervisor/interrupts.h"

namespace harness::resume {
namespace {

bool ends_badly(Verdict verdict) {
  return verdict == Verdict::error || verdict == Verdict::crash || verdict == Verdict::hang;
}

}  // namespace

Sweep::Sweep(Recording& recording, Judge& judge, std::vector<std::string> command,
             std::vector<std::string> again)
    : recording_(recording),
      judge_(judge),
      command_(std::move(command)),
      again_(std::move(again)),
      phases_(recording) {
  for (const Save& save : recording.saves.list)
    clean_moments_.push_back(recording.moment_at(save.end));
  if (clean_moments_.back() != recording.last_moment())
    clean_moments_.push_back(recording.last_moment());
  // The recorded run was itself a start in an empty folder.
  trials_.push_back({.state = {&recording.timeline(Interruption::kill), 0},
                     .command = command_,
                     .step = 0,
                     .has_trained = true,
                     .use = recording.use});
}

MomentResults& Sweep::results(Interruption interruption) {
  return results_.try_emplace(interruption, recording_.moments.size()).first->second;
}

size_t Sweep::save_at(size_t moment) const {
  return recording_.saves.containing(recording_.moments[moment].change);
}

const std::vector<std::string>& Sweep::command_at(const FolderState& state) const {
  return state.moment < first_again_ ? command_ : again_;
}

FolderUse::Comparison Sweep::comparison(bool roughly) const {
  return {recording_.log, recording_.saves.logs,
          [this](const FileVersion& version) { return recording_.is_whole(version); }, roughly};
}

std::optional<MomentResult> Sweep::infer_from_readings(const FolderState& state) const {
  const FolderUse::Comparison exactly = comparison(false);
  for (const Trial& trial : trials_) {
    const bool got_far_enough =
        trial.verdict != Verdict::pass || trial.last_save >= save_at(state.moment);
    if (got_far_enough && trial.command == command_at(state) &&
        trial.use.agree(trial.state, state, exactly)) {
      return MomentResult{&trial, trial.step};
    }
  }
  return std::nullopt;
}

std::optional<MomentResult> Sweep::infer_from_phase(size_t phase, size_t save) {
  const MomentResults& clean = results(Interruption::kill);
  const auto before = [&](size_t each) -> const MomentResult& {
    return clean[each == 0 ? 0 : clean_moments_[each - 1]];
  };
  const auto after = [&](size_t each) -> const MomentResult& {
    return clean[clean_moments_[each]];
  };
  const auto ends_alike = [](const MomentResult& one, const MomentResult& other) {
    return one.trial->verdict == other.trial->verdict &&
           one.trial->divergence.cause == other.trial->divergence.cause;
  };
  for (auto [each, end] = known_phases_.equal_range(phase); each != end; ++each) {
    const auto& [other, known] = each->second;
    if (!ends_alike(before(save), before(other)) || !ends_alike(after(save), after(other)) ||
        (save == 0 && first_again_ > 0)) {
      continue;
    }
    // What fails beside a whole checkpoint fails without one too.
    const int older = phases_.older_checkpoints(other);
    if (ends_badly(known.trial->verdict) && (older > 0 || other == save))
      return MomentResult{known.trial};
    if (older != phases_.older_checkpoints(save)) continue;
    const bool is_as_before = known.step == before(other).step;
    const bool is_as_after = known.step == after(other).step;
    if (is_as_before != is_as_after || (is_as_before && before(save).step == after(save).step)) {
      return MomentResult{known.trial, (is_as_before ? before(save) : after(save)).step};
    }
  }
  return std::nullopt;
}

const MomentResult& Sweep::resolve(const FolderState& state, bool is_clean) {
  check_interrupts();
  MomentResult& result = results(state.timeline->interruption())[state.moment];
  if (result.trial != nullptr) return result;
  const size_t save = save_at(state.moment);
  const bool has_phase = !is_clean && state.moment < clean_moments_[save];
  const size_t phase = has_phase ? phases_.phase_of(state) : 0;
  std::optional<MomentResult> inferred = infer_from_readings(state);
  // The program is started again at least once, in case it keeps state that the folder does not
  // show.
  if (trials_.size() == 1) inferred.reset();
  if (!inferred && has_phase) inferred = infer_from_phase(phase, save);
  if (inferred) {
    result = *inferred;
  } else {
    // One start runs to the end, for a fault that shows only long after the resume.
    const bool runs_to_end =
        is_clean && std::ranges::none_of(trials_, [](const Trial& each) { return each.step > 0; });
    const Trial& trial =
        trials_.emplace_back(judge_.judge({state, command_at(state), runs_to_end}));
    result = {&trial, trial.step, true};
  }
  if (has_phase) known_phases_.emplace(phase, Phase{save, result});
  ++resolved_;
  return result;
}

void Sweep::resolve_clean() {
  const FolderTimeline& timeline = recording_.timeline(Interruption::kill);
  asked_ += clean_moments_.size() + 1;
  for (const size_t moment : clean_moments_) resolve({&timeline, moment}, true);
  if (!ends_badly(resolve({&timeline, 0}, true).trial->verdict)) return;
  const auto first =
      std::ranges::find_if(recording_.saves.list, [](const Save& save) { return save.step > 0; });
  first_again_ =
      first == recording_.saves.list.end() ? clean_moments_[0] : recording_.moment_at(first->end);
  for (const size_t moment : clean_moments_) {
    if (moment < first_again_) results(Interruption::kill)[moment] = {};
  }
  results(Interruption::kill)[0] = {&trials_.front(), 0};
  for (const size_t moment : clean_moments_) resolve({&timeline, moment}, true);
}

void Sweep::resolve_range(const FolderTimeline& timeline, size_t begin, size_t end) {
  MomentResults& all = results(timeline.interruption());
  for (size_t moment = begin; moment < end; ++moment) {
    const MomentResult& first = resolve({&timeline, moment}, false);
    if (!first.was_run || !ends_badly(first.trial->verdict)) continue;
    size_t last = moment;
    while (last + 1 < end &&
           first.trial->use.agree(first.trial->state, {&timeline, last + 1}, comparison(true)))
      ++last;
    if (resolve({&timeline, last}, false).trial->verdict != first.trial->verdict) continue;
    for (size_t between = moment + 1; between < last; ++between) {
      if (all[between].trial != nullptr) continue;
      all[between] = infer_from_readings({&timeline, between}).value_or(MomentResult{first.trial});
      known_phases_.emplace(phases_.phase_of({&timeline, between}),
                            Phase{save_at(between), all[between]});
      ++resolved_;
    }
  }
}

void Sweep::resolve_all(Interruption interruption) {
  const FolderTimeline& timeline = recording_.timeline(interruption);
  asked_ += std::ranges::count(results(interruption), nullptr, &MomentResult::trial);
  // The first save comes last, since more can be inferred for it than from it.
  for (size_t i = 1; i < clean_moments_.size(); ++i)
    resolve_range(timeline, clean_moments_[i - 1], clean_moments_[i]);
  resolve_range(timeline, 0, clean_moments_[0]);
  resolve({&timeline, recording_.last_moment()}, false);
}

}  // namespace harness::resume
