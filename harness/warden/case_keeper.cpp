#include "warden/case_keeper.h"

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

// An async save is held back for at most this share of a step's timeout, which is less than the
// subject's own share.
constexpr double kHoldingShare = 0.5;

constexpr const char* kChangedWhileRefusing = "raised, but did not leave its states as they were:";

// No operation has touched the state, so the fault is the rank library's.
std::runtime_error built_wrongly(const Finding& finding) {
  return std::runtime_error(fmt::format("the rank built {} wrongly: {}: {}", quote(finding.state),
                                        finding.path, finding.text));
}

bool is_destination(const RankEffect& own, const std::string& name) {
  return std::ranges::any_of(own.calls,
                             [&](const Invocation& each) { return each.call.into == name; });
}

}  // namespace

CaseKeeper::CaseKeeper(RunningRank& rank, Case scenario, const BeginCase& begin, Gate gate)
    : rank_(rank),
      client_(rank.client()),
      number_(rank.start().rank),
      folder_(begin.scratch_folder),
      patience_(begin.patience),
      case_(std::move(scenario)),
      gate_(std::move(gate)),
      caller_(rank, case_.timeout, folder_, [this] { gate_({}); }) {
  rank.saboteur().begin_case(folder_, case_.cuts_power());
  trained_->learn(begin.glimpses);
  World world(case_, {begin.seed, rank.start().device, trained_});
  while (world.steps_taken() < begin.steps_taken) world.advance(begin.discoveries);
  beliefs_.emplace_back(std::move(world), number_, rank.capabilities().own_gpu);
}

void CaseKeeper::start_report(const std::string& result) {
  std::set<std::string> names;
  const auto add_names = [&](const Belief& belief) {
    for (const auto& [name, state] : belief.world.holdings(number_)) {
      if (state->retired_by == 0) names.insert(name);
    }
  };
  std::ranges::for_each(beliefs_, add_names);
  if (before_step_) add_names(*before_step_);
  client_.start_report({names.begin(), names.end()}, result);
}

void CaseKeeper::begin() {
  rank_.allow(patience_, "building its states");
  client_.group(world().topology(), case_.timeout * kSubjectsShare);
  for (const auto& [name, state] : world().holdings(number_)) client_.build(name, *state);
  if (world().topology().position(number_) >= 0) {
    for (const auto& [name, job] : world().jobs()) client_.make_job(job, world().topology());
  }
  start_report("");
  const auto findings = beliefs_.front().checker.check(client_.finish_report(), "", nullptr);
  if (!findings.empty()) throw built_wrongly(findings[0]);
}

void CaseKeeper::advance(const TakeStep& request) {
  const int taken = world().steps_taken();
  if (const auto found = request.discoveries.find(taken); found != request.discoveries.end()) {
    beliefs_.remove_if([&](const Belief& belief) { return belief.version != found->second; });
  }
  before_step_.reset();
  if (case_.steps.at(taken).expect.may_refuse) before_step_.emplace(beliefs_.front(), 0);
  for (const int version : request.versions) beliefs_.emplace_back(beliefs_.front(), version);
  if (!request.versions.empty()) beliefs_.pop_front();
  for (Belief& belief : beliefs_) {
    belief.effect = belief.world.advance({{taken + 1, belief.version}});
  }
}

// What the harness does itself: all of a step without calls, or the run-up to them.
void CaseKeeper::prepare() {
  const Effect& effect = beliefs_.front().effect;
  const RankEffect& own = effect.ranks[number_];
  if (own.edit == Edit::build || own.edit == Edit::drop) client_.drop(effect.state);
  if (own.edit == Edit::build) client_.build(effect.state, held(effect.state));
  if (own.edit == Edit::overwrite) client_.overwrite(effect.state, held(effect.state));
  for (const Invocation& invocation : own.calls) {
    if (!invocation.call.from) continue;
    client_.unsettle(*invocation.call.from, held(*invocation.call.from));
    break;
  }
}

// The first member's warden damages and moves checkpoints. Returns what a sweep has done.
std::string CaseKeeper::change_checkpoint(const Step& step, int64_t nth) const {
  const auto* corrupt = std::get_if<op::Corrupt>(&step.operation);
  const auto* move = std::get_if<op::Move>(&step.operation);
  if ((corrupt == nullptr && move == nullptr) || number_ != world().topology().members[0])
    return "";
  const auto& versions = world().checkpoints.versions;
  std::string deed;
  if (move != nullptr) {
    std::set<std::filesystem::path> others;
    for (const auto& [name, each] : versions) others.insert(folder_ / name);
    move_checkpoint(folder_ / move->checkpoint.value, folder_ / move->into.value, others);
  } else if (const std::string& name = corrupt->checkpoint.value; corrupt->sweeps) {
    deed = damage_nth_place(folder_ / name, corrupt->how, nth);
  } else {
    damage(folder_ / name, *corrupt, *versions.at(name)[0].state, world().steps_taken());
  }
  if (case_.cuts_power()) SyncJournal(folder_).note_sync_of_all();
  return deed;
}

void CaseKeeper::judge_calls(const Step& step, const CallRecord& record, Belief& belief) const {
  const std::vector<Invocation>& calls = belief.effect.ranks[number_].calls;
  const Topology& topology = belief.world.topology();
  Outcome& outcome = belief.outcome = {.called = !calls.empty(), .cost = record.cost};
  for (size_t i = 0; i < record.raised.size(); ++i) {
    judge_call(step, calls[i], record.raised[i], rank_.start().is_reference,
               topology.members.size(), outcome);
  }
  if (record.skipped) worsen(outcome, Status::skip, *record.skipped);
  if (outcome.called) judge_cost(step.expect, topology.position(number_), outcome);
  if (record.waited_for_busy_stream) {
    outcome.findings.push_back({.text = "waited for a stream that was busy with unrelated work"});
  }
  // A load may restore the generators, which only a job has moved on since they were saved.
  const bool may_change_generators = step.op_name == "load" && !case_.jobs.empty();
  if (!record.changed_generators.empty() && !may_change_generators) {
    outcome.findings.push_back(
        {.text = fmt::format("changed the global random generator of {}, so a run that makes this "
                             "call draws other numbers than one that does not",
                             join(record.changed_generators, " and "))});
  }
}

// A refusal must leave its template alone, except after damage or a fault. There the template is
// built again. Returns whether the rank now holds something else than it has reported.
bool CaseKeeper::restore_destination(const Step& step) {
  const Belief* restored = nullptr;
  for (Belief& belief : beliefs_) {
    const std::string& name = belief.effect.state;
    const RankEffect& own = belief.effect.ranks[number_];
    if (belief.outcome.status != Status::ok || belief.outcome.raised.empty() ||
        !is_destination(own, name) || belief.world.find(number_, name) == nullptr) {
      continue;
    }
    if (step.is_disrupted() && step.fault->ends_rank()) {
      belief.world.retire(number_, name);
    } else if (step.is_disrupted() || own.calls[0].reads_damage ||
               (own.calls[0].finds_first_save_unfinished && !rank_.start().is_reference)) {
      belief.world.relocate(number_, name);
      restored = &belief;
    }
  }
  if (restored == nullptr) return false;
  const std::string& name = restored->effect.state;
  client_.build(name, *restored->world.find(number_, name));
  return true;
}

// Returns this rank's part of them.
std::vector<Glimpse> CaseKeeper::learn_trained_values(const Report& report) {
  const Belief& newest = beliefs_.back();
  if (!has_unknown_values(newest.world, newest.effect.state)) return {};
  std::vector<Glimpse> own = glimpse(newest.world, number_, newest.effect.state, report);
  trained_->learn(gate_(own));
  rank_.allow(patience_, "reporting its states");
  return own;
}

void CaseKeeper::judge_states(const Step& step, Report report, Belief& belief) const {
  const std::string& result = belief.effect.state;
  const RankEffect& own = belief.effect.ranks[number_];
  Outcome& outcome = belief.outcome;
  if (outcome.status != Status::ok) return;
  // Until the two names are joined, the buffers are watched under the source's only.
  if (own.result_is && report.states.contains(result)) {
    report.states.at(result).watched = report.states.at(*own.result_is).watched;
  }
  for (Finding& finding : belief.checker.check(report, result, &step)) {
    outcome.findings.push_back(std::move(finding));
  }
  if (outcome.findings.empty() && own.gets_result)
    outcome.findings = check_training(belief.world, belief.effect);
  if (outcome.findings.empty()) return;
  if (own.edit == Edit::build && outcome.findings[0].state == result) {
    throw built_wrongly(outcome.findings[0]);
  }
  outcome.status = Status::wrong;
  if (!outcome.raised.empty()) outcome.message = kChangedWhileRefusing;
}

// For a step that the subject was free to refuse, and has.
void CaseKeeper::judge_refusal(const Report& report, Outcome& outcome) {
  const Effect& effect = beliefs_.front().effect;
  if (outcome.status != Status::refused || effect.ranks[number_].calls.at(0).reads_damage) return;
  outcome.findings = before_step_.value().checker.check(report, effect.state, nullptr);
  if (!outcome.findings.empty()) worsen(outcome, Status::wrong, kChangedWhileRefusing);
}

// The outcome under the belief that fits best, the newest among equals.
Outcome CaseKeeper::conclude(const TakeStep& request) {
  const auto distance = [](const Belief& belief) {
    const Outcome& outcome = belief.outcome;
    return std::tuple(outcome.status, !outcome.message.empty(), outcome.findings.size(),
                      -belief.version);
  };
  const Belief& best = *std::ranges::min_element(beliefs_, {}, distance);
  Outcome outcome = best.outcome;
  if (request.versions.empty()) return outcome;
  for (const Belief& belief : beliefs_) {
    if (belief.outcome.status == Status::ok) outcome.versions.push_back(belief.version);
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

Outcome CaseKeeper::run_step(const Step& step, const TakeStep& request) {
  const Effect& effect = beliefs_.front().effect;
  const RankEffect& own = effect.ranks[number_];
  rank_.allow(patience_, "building its states");
  prepare();
  const std::string damage_done = change_checkpoint(step, request.nth);
  CallRecord record = caller_.make(step, request, own.calls, [&] { start_report(effect.state); });

  // A subject may refuse an async save at the call or at the wait. Both are judged at the wait.
  for (const SaveInFlight& saving : world().checkpoints.in_flight) {
    if (saving.refusals && saving.version.id.saved_at == world().steps_taken() &&
        !record.raised.empty() && record.raised[0]) {
      caller_.raise_at_wait(saving.checkpoint,
                            std::exchange(record.raised[0], std::nullopt).value());
    }
  }
  for (Belief& belief : beliefs_) judge_calls(step, record, belief);

  rank_.allow(patience_, "reporting its states");
  Report report = client_.finish_report();
  if (restore_destination(step)) {
    start_report(effect.state);
    report = client_.finish_report();
  }
  std::vector<Glimpse> glimpses;
  if (beliefs_.back().outcome.status == Status::ok) glimpses = learn_trained_values(report);
  for (Belief& belief : beliefs_) judge_states(step, report, belief);
  Outcome outcome = conclude(request);
  judge_refusal(report, outcome);
  outcome.glimpses = std::move(glimpses);
  outcome.struck = damage_done;
  if (outcome.status == Status::ok && own.result_is) client_.alias(effect.state, *own.result_is);
  return outcome;
}

Outcome CaseKeeper::omit_step() {
  Belief& belief = beliefs_.front();
  const std::string& name = belief.effect.state;
  const RankEffect& own = belief.effect.ranks[number_];
  rank_.allow(patience_, "building its states");
  if (own.result_is) {
    client_.alias(name, *own.result_is);
  } else if (is_destination(own, name)) {
    belief.world.relocate(number_, name);
    client_.build(name, held(name));
  }
  return {};
}

Outcome CaseKeeper::take_step(const TakeStep& request) {
  const Step& step = case_.steps.at(world().steps_taken());
  advance(request);
  if (request.omitted) return omit_step();
  Saboteur& saboteur = rank_.saboteur();
  // The reference never waits for its own thread before the wait step.
  if (!rank_.start().is_reference) saboteur.begin_step(case_.timeout * kHoldingShare);
  Outcome outcome;
  try {
    outcome = run_step(step, request);
  } catch (const ChannelClosed&) {
    if (!step.fault || !step.fault->ends_rank()) throw;
    outcome = {.struck = saboteur.disarm(), .versions = request.versions};
    if (outcome.struck.empty()) throw;
    return outcome;
  }
  if (saboteur.end_step()) {
    outcome.unchecked = fmt::format(
        "step {} took half its timeout while an async save was held back, so the save went ahead "
        "and may have won a race that it should lose; raise the timeout",
        world().steps_taken());
  }
  outcome.struck += saboteur.disarm();
  return outcome;
}

}  // namespace harness
