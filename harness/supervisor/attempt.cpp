#include "supervisor/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "supervisor/installation.h"
#include "values/text.h"
#include "verdict/known_failures.h"

namespace harness {
namespace {

using Status = Outcome::Status;

// Building, reporting and checking are not under test, and get this much time, and more by size.
constexpr double kBasePatience = 60;
constexpr double kSlowestBytesPerSecond = 20e6;

// Of a step's timeout, after which a silent host is given up.
constexpr double kLinksShare = 0.75;

Verdict verdict_of(Status status) {
  static const std::map<Status, Verdict> verdicts = {
      {Status::ok, Verdict::pass},     {Status::refused, Verdict::pass},
      {Status::wrong, Verdict::wrong}, {Status::error, Verdict::error},
      {Status::hang, Verdict::hang},   {Status::skip, Verdict::skip},
      {Status::crash, Verdict::crash}};
  return verdicts.at(status);
}

bool has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

Attempt::Attempt(RankSupply& supply, RunnerOptions options, const SelectedCase& selected,
                 AttemptPlan plan)
    : supply_(supply),
      options_(std::move(options)),
      selected_(selected),
      plan_(std::move(plan)),
      case_(with_control(selected.file->scenario.make_case(selected.index), plan_.control)),
      place_(supply.scratch.make_folder("case")),
      folder_(place_ / "disk"),
      patience_(kBasePatience + selected.outline.peak_bytes / kSlowestBytesPerSecond),
      courses_(selected.outline.courses),
      subject_(options_.subject),
      result_{.name = selected.name,
              .file = selected.file->path,
              .description = case_.description,
              .source = case_.source,
              .subject = subject_.name} {
  std::filesystem::create_directory(folder_);
}

Attempt::~Attempt() {
  pool_.reset();
  supply_.scratch.discard(place_);
}

CaseResult Attempt::run() {
  for (size_t index = 0; index < case_.steps.size() && take_step(index);) ++index;
  end_case();
  return std::move(result_);
}

bool Attempt::take_step(size_t index) {
  const Step& step = case_.steps[index];
  if (const auto* operation = std::get_if<op::Restart>(&step.operation))
    return restart(*operation, index);
  if (!pool_ && !begin(index)) return false;
  const int number = static_cast<int>(index) + 1;
  const bool is_omitted = plan_.omitted.contains(number);
  result_.stopped_at = number;
  for (const std::string& function : selected_.outline.steps[index].functions) {
    if (!is_omitted && !has(pool_->capabilities().functions, function)) {
      return skip(fmt::format("the subject has no {}", function));
    }
  }
  const TakeStep request{courses_.discoveries(),
                         courses_.versions_at(number),
                         plan_.nth,
                         options_.timed && !step.measure.empty() && !is_omitted,
                         options_.cold_cache,
                         is_omitted};
  Outcomes outcomes = pool_->ask(request, case_.timeout + step.delay_seconds() + 3 * patience_);
  is_saving_ = selected_.outline.steps[index].leaves_save_in_flight;
  if (!is_omitted) note_known_failures(number);
  result_.step = number;
  result_.line = step.where.line;
  result_.op = step.op_name;
  result_.result_state = selected_.outline.steps[index].state;
  if (std::ranges::any_of(outcomes,
                          [](const auto& each) { return each && !each->raised.empty(); })) {
    result_.refused_steps.insert(number);
  }
  if (step.fault && !note_fault(step, outcomes)) return false;
  courses_.observe(number, outcomes);
  if (!accept(outcomes)) return false;
  const auto* corrupt = std::get_if<op::Corrupt>(&step.operation);
  if (corrupt != nullptr && corrupt->sweeps && !note_damage(outcomes)) return false;
  result_.stopped_at = 0;
  result_.steps_passed = number;
  for (const auto& outcome : outcomes) {
    if (result_.unchecked.empty()) result_.unchecked = outcome.value().unchecked;
    const std::vector<Glimpse>& own = outcome.value().glimpses;
    glimpses_.insert(glimpses_.end(), own.begin(), own.end());
  }
  if (request.timed) {
    Sample& sample = result_.samples.emplace_back(Sample{number, subject_.name});
    for (const auto& outcome : outcomes) sample.costs.push_back(outcome.value().cost);
  }
  if (courses_.ends_at(number)) result_.ended_at = number;
  return result_.ended_at == 0;
}

bool Attempt::restart(const op::Restart& restart, size_t index) {
  // A control has no fault to recover from, so its ranks may serve again.
  if (plan_.control.kind != Control::Kind::none) end_case();
  pool_.reset();
  is_saving_ = false;
  if (case_.cuts_power() && SyncJournal(folder_).is_cut()) {
    SyncJournal(folder_).restore(plan_.names_after_power_cut);
    result_.faults.emplace_back(
        plan_.names_after_power_cut == SyncJournal::Names::synced
            ? "the disk kept only the data and the names that had been synced"
            : "the disk kept all names, but only the data that had been synced");
  }
  if (restart.subject)
    subject_ = Runner::restart_subject(*restart.subject, *selected_.file, options_);
  // Ranks start when a step needs them, and for a last restart, so that it is not left untried.
  return result_.verdict == Verdict::pass && (index + 1 < case_.steps.size() || begin(index + 1));
}

void Attempt::note_known_failures(int step) {
  const auto is_about = [&](const KnownFailure& known, const std::string& subject) {
    return known.step == step &&
           concerns(known, subject, result_.versions, options_.platform.backend);
  };
  for (const KnownFailure& known : case_.known_failures) {
    if (is_about(known, subject_.name)) {
      if (options_.known_failures) due_.push_back(known);
    } else if (result_.versions.contains("python") && is_about(known, "pytorch")) {
      due_of_pytorch_.push_back(known);
    }
  }
}

bool Attempt::note_fault(const Step& step, Outcomes& outcomes) {
  const Fault& fault = step.fault.value();
  const std::optional<Outcome>& target = outcomes[fault.rank.value];
  if (target && !target->struck.empty()) {
    result_.faults.push_back(
        fmt::format("in step {}, rank {} {}", result_.step, fault.rank.value, target->struck));
    if (!fault.nth) result_.sweep_points = plan_.nth;
    if (fault.ends_rank()) is_reusable_ = false;
    return true;
  }
  if (step.is_disrupted() ? !discount_unfired_fault(outcomes)
                          : judge(outcomes).status != Status::ok) {
    return true;
  }
  if (!fault.nth && plan_.nth > 1) return false;  // The sweep is complete.
  const std::string text = fmt::format(
      "the fault never fired: in step {}, rank {} does not get to {} {}", result_.step,
      fault.rank.value,
      fault.at == Fault::Point::any ? "file call" : Fault::kPoints[static_cast<size_t>(fault.at)],
      fault.nth.value_or(1));
  if (!subject_.is_reference) return skip(text);
  record({Status::error, {{{fault.rank.value}, {.text = text}}}});
  return false;
}

// Returns false once the sweep is complete.
bool Attempt::note_damage(const Outcomes& outcomes) {
  for (const auto& outcome : outcomes) {
    if (outcome.value().struck.empty()) continue;
    result_.faults.push_back(fmt::format("in step {}, {}", result_.step, outcome->struck));
    result_.sweep_points = plan_.nth;
    return true;
  }
  return plan_.nth == 1 && skip("the checkpoint's files are empty, so there is nothing to damage");
}

// Gets ranks, and has them build the declared states as they are before that step.
bool Attempt::begin(size_t index) {
  const Outline& outline = selected_.outline;
  const int ranks = (index == 0 ? outline.first : outline.steps[index - 1].topology).ranks;
  result_.subject = subject_.name;
  result_.ranks = ranks;
  is_reusable_ = true;
  if (has(subject_.command, reference_program()) && !has_reference()) return skip(kNoReference);
  const PoolKind kind{subject_, ranks, outline.intercepts_files, options_.timed};
  for (const auto& [unable, reason] : supply_.unable) {
    if (unable == kind) return skip(reason);
  }
  pool_ = supply_.idle.take(kind);
  const bool was_idle = pool_ != nullptr;
  if (was_idle) {
    pool_->mark_logs();
  } else if (!start_pool(kind)) {
    return false;
  }
  pool_->set_link_patience(case_.timeout * kLinksShare);
  result_.versions = pool_->capabilities().versions;
  result_.gpu = pool_->capabilities().gpu;
  for (const std::string& device : selected_.outline.devices) {
    if (!has(pool_->capabilities().devices, device)) {
      return skip(fmt::format("the ranks have no {} device", device));
    }
  }
  if (!case_.jobs.empty() && !has(pool_->capabilities().functions, "train")) {
    return skip("the subject has no training job");
  }
  const Scenario& scenario = selected_.file->scenario;
  const Outcomes outcomes = pool_->ask(
      BeginCase{scenario.name(), scenario.source(), selected_.index, options_.seed,
                static_cast<int>(index), folder_, patience_, courses_.discoveries(),
                scenario.extras().reads_back, scenario.extras().trees, glimpses_, plan_.control},
      3 * patience_);
  if (was_idle && judge(outcomes).status >= Status::crash) {
    pool_.reset();  // A rank may have died between cases.
    return begin(index);
  }
  return accept(outcomes);
}

bool Attempt::start_pool(const PoolKind& kind) {
  // Idle tasks may hold the very resources that a scheduler needs for the new ones.
  if (!options_.platform.launcher.command.empty()) supply_.idle.clear();
  pool_ = std::make_unique<Pool>(kind, supply_.scratch);
  if (accept(pool_->start(options_.platform))) return true;
  if (result_.verdict == Verdict::skip) supply_.unable.emplace_back(kind, result_.skip_reason);
  is_reusable_ = false;
  return false;
}

// Hands sound ranks back. One that dies or hangs while it frees the case's memory fails the case.
void Attempt::end_case() {
  if (!pool_ || !is_reusable_ || is_saving_) return;
  const Judgement judgement = judge(pool_->ask(EndCase(), 3 * patience_));
  if (judgement.status == Status::ok) {
    supply_.idle.put(std::move(pool_));
  } else if (result_.verdict == Verdict::pass) {
    record(judgement);
  }
}

bool Attempt::skip(std::string reason) {
  result_.verdict = Verdict::skip;
  result_.skip_reason = std::move(reason);
  return false;
}

bool Attempt::accept(const Outcomes& outcomes) {
  const Judgement judgement = judge(outcomes);
  is_reusable_ =
      is_reusable_ && pool_->has_all_ranks() &&
      leaves_ranks_sound(outcomes, subject_.is_reference, pool_->capabilities().fresh_groups);
  if (judgement.status == Status::ok) return true;
  record(judgement);
  return false;
}

void Attempt::record(const Judgement& judgement) {
  if (judgement.status == Status::fault) fail(judgement.problems.at(0));
  result_.verdict = verdict_of(judgement.status);
  if (result_.verdict == Verdict::skip) {
    skip(judgement.problems.at(0).finding.text);
  } else if (result_.verdict != Verdict::pass) {
    result_.problems = judgement.problems;
    result_.stacks = judgement.stacks;
    result_.logs = pool_->logs();
  }
}

void Attempt::fail(const Problem& problem) {
  std::string message = fmt::format("while running {} on {}: {}: {}", selected_.name, subject_.name,
                                    show_ranks(problem.ranks), problem.finding.text);
  for (const RankLog& log : pool_->logs()) {
    if (log.rank != problem.ranks[0]) continue;
    supply_.scratch.keep_logs();
    message += fmt::format("\nlog of rank {} ({}):\n{}", log.rank, log.file, trim(log.tail));
  }
  throw std::runtime_error(message);
}

}  // namespace harness
