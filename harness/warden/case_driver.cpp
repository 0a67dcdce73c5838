#include "warden/case_driver.h"

#include <fmt/format.h>

#include <algorithm>

#include "checker/training_check.h"
#include "faults/damage.h"
#include "values/text.h"
#include "verdict/call_verdict.h"

namespace harness {
namespace {

using Status = Outcome::Status;
using Edit = RankEffect::Edit;

// An async save is held back for at most this fraction of a step's timeout. It is less than
// kSubjectTimeoutFraction, so the hold ends before the subject times out.
constexpr double kHoldTimeoutFraction = 0.5;

constexpr const char* kChangedWhileRefusing = "raised, but did not leave its states as they were:";

// No operation has touched the state yet, so the mismatch is an error of the rank library.
std::runtime_error built_wrongly(const Finding& finding) {
  return std::runtime_error(fmt::format("the rank built {} wrongly: {}: {}", quote(finding.state),
                                        finding.path, finding.text));
}

bool is_destination(const RankEffect& own, const std::string& name) {
  return std::ranges::any_of(
      own.calls, [&](const Invocation& each) { return destination_of(each.call) == name; });
}

}  // namespace

CaseDriver::CaseDriver(RunningRank& rank, Case scenario, const BeginCase& begin, Barrier barrier)
    : rank_(rank),
      client_(rank.client()),
      rank_number_(rank.start().rank),
      folder_(begin.checkpoint_folder),
      setup_timeout_(begin.setup_timeout),
      case_(std::move(scenario)),
      barrier_(std::move(barrier)),
      caller_(rank, case_.timeout, folder_, [this] { barrier_({}); }) {
  rank.fault_injector().begin_case(folder_, case_.cuts_power());
  trained_->learn(begin.trained_bytes);
  Model model(case_, {begin.seed, rank.start().device, trained_});
  while (model.steps_taken() < begin.steps_taken) model.advance(begin.loaded_versions);
  hypotheses_.emplace_back(std::move(model), rank_number_, rank.capabilities().own_gpu);
}

void CaseDriver::start_report(const std::string& result) {
  std::set<std::string> names;
  const auto add_names = [&](const CheckpointHypothesis& hypothesis) {
    for (const auto& [name, state] : hypothesis.model.states_of(rank_number_)) {
      if (state->retired_by == 0) names.insert(name);
    }
  };
  std::ranges::for_each(hypotheses_, add_names);
  if (before_step_) add_names(*before_step_);
  client_.start_report({names.begin(), names.end()}, result);
}

void CaseDriver::begin() {
  rank_.set_deadline(setup_timeout_, "building its states");
  client_.group(model().topology(), submeshes_of(case_, model().topology()),
                case_.timeout * kSubjectTimeoutFraction);
  for (const auto& [name, state] : model().states_of(rank_number_)) client_.build(name, *state);
  if (model().topology().position(rank_number_) >= 0) {
    for (const auto& [name, job] : model().jobs()) client_.make_job(job, model().topology());
  }
  start_report("");
  const auto findings = hypotheses_.front().checker.check(client_.finish_report(), "", nullptr);
  if (!findings.empty()) throw built_wrongly(findings[0]);
}

// Discards the hypotheses that the supervisor has ruled out, makes one for each version that this
// step may load, and applies the step to their models.
void CaseDriver::advance(const TakeStep& request) {
  const int taken = model().steps_taken();
  if (const auto found = request.loaded_versions.find(taken);
      found != request.loaded_versions.end()) {
    hypotheses_.remove_if([&](const CheckpointHypothesis& hypothesis) {
      return hypothesis.version != found->second;
    });
  }
  before_step_.reset();
  if (case_.steps.at(taken).expect.may_refuse) before_step_.emplace(hypotheses_.front(), 0);
  for (const int version : request.versions) hypotheses_.emplace_back(hypotheses_.front(), version);
  if (!request.versions.empty()) hypotheses_.pop_front();
  for (CheckpointHypothesis& hypothesis : hypotheses_) {
    hypothesis.effect = hypothesis.model.advance({{taken + 1, hypothesis.version}});
  }
}

// Makes the changes that need no call of the subject: the whole of a step that has no calls, or the
// preparation for a step's calls.
void CaseDriver::prepare() {
  const Effect& effect = hypotheses_.front().effect;
  const RankEffect& own = effect.ranks[rank_number_];
  if (own.edit == Edit::build || own.edit == Edit::drop) client_.drop(effect.state);
  if (own.edit == Edit::build) client_.build(effect.state, held(effect.state));
  if (own.edit == Edit::overwrite) client_.overwrite(effect.state, held(effect.state));
  for (const Invocation& invocation : own.calls) {
    const std::optional<std::string> source = source_of(invocation.call);
    if (!source) continue;
    client_.make_pending(*source, held(*source));
    break;
  }
}

// Carries out a corrupt or move step. Only the first member's warden does so, since the files are
// shared. For a sweep, returns a description of the damage.
std::string CaseDriver::change_checkpoint(const Step& step, int64_t nth) const {
  const auto* corrupt = std::get_if<op::Corrupt>(&step.operation);
  const auto* move = std::get_if<op::Move>(&step.operation);
  if ((corrupt == nullptr && move == nullptr) || rank_number_ != model().topology().members[0])
    return "";
  const auto& versions = model().checkpoints.versions;
  std::string description;
  if (move != nullptr) {
    std::set<std::filesystem::path> others;
    for (const auto& [name, each] : versions) others.insert(folder_ / name);
    move_checkpoint(folder_ / move->checkpoint.value, folder_ / move->into.value, others);
  } else if (const std::string& name = corrupt->checkpoint.value; corrupt->sweeps()) {
    description = damage_for_sweep(folder_ / name, corrupt->how, nth);
  } else {
    damage(folder_ / name, *corrupt, versions.at(name)[0].state->all_tensors(),
           model().steps_taken());
  }
  if (case_.cuts_power()) SyncJournal(folder_).note_sync_of_all();
  return description;
}

void CaseDriver::judge_calls(const Step& step, const CallRecord& record,
                             CheckpointHypothesis& hypothesis) const {
  const std::vector<Invocation>& calls = hypothesis.effect.ranks[rank_number_].calls;
  const Topology& topology = hypothesis.model.topology();
  Outcome& outcome = hypothesis.outcome = {.called = !calls.empty(), .cost = record.cost};
  for (size_t i = 0; i < record.raised.size(); ++i) {
    judge_call(step, calls[i], record.raised[i], rank_.start().is_reference,
               topology.members.size(), outcome);
  }
  if (record.skipped) record_failure(outcome, Status::skip, *record.skipped);
  if (outcome.called) judge_cost(step.expect, topology.position(rank_number_), outcome);
  if (record.waited_for_busy_stream) {
    outcome.findings.push_back({.text = "waited for a stream that was busy with unrelated work"});
  }
  // A load may restore the generators. That can only change them if a job has drawn from them since
  // the save.
  const bool may_change_generators =
      std::holds_alternative<op::Load>(step.operation) && !case_.jobs.empty();
  if (!record.changed_generators.empty() && !may_change_generators) {
    outcome.findings.push_back(
        {.text = fmt::format(
             "changed the global random generator of {}, so a run that makes this "
             "call draws other numbers than one that does not; use a generator of your own",
             join(record.changed_generators, " and "))});
  }
}

// A call that raises must leave its template unchanged, except after damage or a fault. In those
// cases the template is built again, or left out of the checks if the fault ends a rank. Returns
// true if it was built again, which makes the last report out of date.
bool CaseDriver::restore_destination(const Step& step) {
  const CheckpointHypothesis* restored = nullptr;
  for (CheckpointHypothesis& hypothesis : hypotheses_) {
    const std::string& name = hypothesis.effect.state;
    const RankEffect& own = hypothesis.effect.ranks[rank_number_];
    if (hypothesis.outcome.status != Status::ok || hypothesis.outcome.raised.empty() ||
        !is_destination(own, name) || hypothesis.model.find(rank_number_, name) == nullptr) {
      continue;
    }
    if (step.is_disrupted() && step.fault->ends_rank()) {
      hypothesis.model.retire(rank_number_, name);
    } else if (step.is_disrupted() || own.calls[0].reads_damage ||
               (own.calls[0].finds_first_save_unfinished && !rank_.start().is_reference)) {
      hypothesis.model.relocate(rank_number_, name);
      restored = &hypothesis;
    }
  }
  if (restored == nullptr) return false;
  const std::string& name = restored->effect.state;
  client_.build(name, *restored->model.find(rank_number_, name));
  return true;
}

// The model cannot predict trained weights, so the ranks' first report defines them. Exchanges them
// with the other wardens, and returns the bytes that this rank contributed.
std::vector<ReportedBytes> CaseDriver::learn_trained_values(const Report& report) {
  const CheckpointHypothesis& newest = hypotheses_.back();
  if (!has_unknown_values(newest.model, newest.effect.state)) return {};
  std::vector<ReportedBytes> own =
      reported_bytes(newest.model, rank_number_, newest.effect.state, report);
  trained_->learn(barrier_(own));
  rank_.set_deadline(setup_timeout_, "reporting its states");
  return own;
}

void CaseDriver::judge_states(const Step& step, Report report,
                              CheckpointHypothesis& hypothesis) const {
  const std::string& result = hypothesis.effect.state;
  const RankEffect& own = hypothesis.effect.ranks[rank_number_];
  Outcome& outcome = hypothesis.outcome;
  if (outcome.status != Status::ok) return;
  // The result is to be an alias of the source. Until the rank is told so, it reports the watched
  // buffers under the source's name only.
  if (own.result_aliases && report.states.contains(result)) {
    report.states.at(result).watched = report.states.at(*own.result_aliases).watched;
  }
  for (Finding& finding : hypothesis.checker.check(report, result, &step)) {
    outcome.findings.push_back(std::move(finding));
  }
  if (outcome.findings.empty() && own.gets_result)
    outcome.findings = check_training(hypothesis.model, hypothesis.effect);
  if (outcome.findings.empty()) return;
  if (own.edit == Edit::build && outcome.findings[0].state == result) {
    throw built_wrongly(outcome.findings[0]);
  }
  outcome.status = Status::wrong;
  if (!outcome.raised.empty()) outcome.message = kChangedWhileRefusing;
}

// If the subject has refused a step that it was free to refuse, checks that its states are
// unchanged.
void CaseDriver::judge_refusal(const Report& report, Outcome& outcome) {
  const Effect& effect = hypotheses_.front().effect;
  if (outcome.status != Status::refused || effect.ranks[rank_number_].calls.at(0).reads_damage)
    return;
  outcome.findings = before_step_.value().checker.check(report, effect.state, nullptr);
  if (!outcome.findings.empty()) record_failure(outcome, Status::wrong, kChangedWhileRefusing);
}

// Returns the outcome under the hypothesis that fits best. The newest version wins a tie.
Outcome CaseDriver::conclude(const TakeStep& request) {
  const auto distance = [](const CheckpointHypothesis& hypothesis) {
    const Outcome& outcome = hypothesis.outcome;
    return std::tuple(outcome.status, !outcome.message.empty(), outcome.findings.size(),
                      -hypothesis.version);
  };
  const CheckpointHypothesis& best = *std::ranges::min_element(hypotheses_, {}, distance);
  Outcome outcome = best.outcome;
  if (request.versions.empty()) return outcome;
  for (const CheckpointHypothesis& hypothesis : hypotheses_) {
    if (hypothesis.outcome.status == Status::ok) outcome.versions.push_back(hypothesis.version);
  }
  if (outcome.status == Status::wrong && outcome.message.empty()) {
    outcome.message = fmt::format("found {} that step {} saved, from which it differs in:",
                                  request.versions.size() > 1
                                      ? "no whole checkpoint, old or new; the nearest is the one"
                                      : "something else than the checkpoint",
                                  best.version);
  }
  return outcome;
}

Outcome CaseDriver::run_step(const Step& step, const TakeStep& request) {
  const Effect& effect = hypotheses_.front().effect;
  const RankEffect& own = effect.ranks[rank_number_];
  rank_.set_deadline(setup_timeout_, "building its states");
  prepare();
  const std::string damage_done = change_checkpoint(step, request.nth);
  CallRecord record = caller_.make(step, request, own.calls, [&] { start_report(effect.state); });

  // A subject may refuse an async save at the call or at the wait. Both are judged at the wait.
  for (const SaveInFlight& saving : model().checkpoints.in_flight) {
    if (saving.refusals && saving.version.id.saved_at == model().steps_taken() &&
        !record.raised.empty() && record.raised[0]) {
      caller_.raise_at_wait(saving.checkpoint,
                            std::exchange(record.raised[0], std::nullopt).value());
    }
  }
  for (CheckpointHypothesis& hypothesis : hypotheses_) judge_calls(step, record, hypothesis);

  rank_.set_deadline(setup_timeout_, "reporting its states");
  Report report = client_.finish_report();
  if (restore_destination(step)) {
    start_report(effect.state);
    report = client_.finish_report();
  }
  std::vector<ReportedBytes> trained_bytes;
  if (hypotheses_.back().outcome.status == Status::ok) trained_bytes = learn_trained_values(report);
  for (CheckpointHypothesis& hypothesis : hypotheses_) judge_states(step, report, hypothesis);
  Outcome outcome = conclude(request);
  judge_refusal(report, outcome);
  outcome.trained_bytes = std::move(trained_bytes);
  outcome.injected = damage_done;
  if (outcome.status == Status::ok && own.result_aliases)
    client_.alias(effect.state, *own.result_aliases);
  return outcome;
}

Outcome CaseDriver::omit_step() {
  CheckpointHypothesis& hypothesis = hypotheses_.front();
  const std::string& name = hypothesis.effect.state;
  const RankEffect& own = hypothesis.effect.ranks[rank_number_];
  rank_.set_deadline(setup_timeout_, "building its states");
  if (own.result_aliases) {
    client_.alias(name, *own.result_aliases);
  } else if (is_destination(own, name)) {
    hypothesis.model.relocate(rank_number_, name);
    client_.build(name, held(name));
  }
  return {};
}

Outcome CaseDriver::take_step(const TakeStep& request) {
  const Step& step = case_.steps.at(model().steps_taken());
  advance(request);
  if (request.omitted) return omit_step();
  FaultInjector& fault_injector = rank_.fault_injector();
  // The reference never waits for its own thread before the wait step.
  if (!rank_.start().is_reference) fault_injector.begin_step(case_.timeout * kHoldTimeoutFraction);
  Outcome outcome;
  try {
    outcome = run_step(step, request);
  } catch (const ChannelClosed&) {
    if (!step.fault || !step.fault->ends_rank()) throw;
    outcome = {.injected = fault_injector.disarm(), .versions = request.versions};
    if (outcome.injected.empty()) throw;
    return outcome;
  }
  if (fault_injector.end_step()) {
    outcome.unchecked_reason = fmt::format(
        "step {} took half its timeout while an async save was held back, so the save went ahead "
        "and may have won a race that it should lose; raise the timeout",
        model().steps_taken());
  }
  outcome.injected += fault_injector.disarm();
  return outcome;
}

}  // namespace harness
