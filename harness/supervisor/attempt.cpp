#include "supervisor/attempt.h"

#include <fmt/format.h>

#include <algorithm>

#include "supervisor/installation.h"
#include "values/text.h"
#include "verdict/known_failures.h"

namespace harness {
namespace {

using Status = Outcome::Status;

// Building, reporting and checking states are not under test, so their timeout is generous: this
// many seconds, plus the time that the case's bytes take at the rate below.
constexpr double kBaseSetupTimeout = 60;
constexpr double kSlowestBytesPerSecond = 20e6;

// A host that stays silent for this fraction of a step's timeout counts as lost.
constexpr double kHostSilenceFraction = 0.75;

constexpr size_t kMaxLossesLength = 300;  // A power cut may lose thousands of files.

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

Attempt::Attempt(RankSource& source, RunnerOptions options, const SelectedCase& selected,
                 AttemptPlan plan)
    : source_(source),
      options_(std::move(options)),
      selected_(selected),
      plan_(std::move(plan)),
      case_(with_control(selected.file->scenario.make_case(selected.index), plan_.control)),
      attempt_folder_(source.scratch.make_folder("case")),
      folder_(attempt_folder_ / "disk"),
      setup_timeout_(kBaseSetupTimeout + selected.analysis.peak_bytes / kSlowestBytesPerSecond),
      timelines_(selected.analysis.timelines),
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
  source_.scratch.discard(attempt_folder_);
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
  result_.stopped_at_step = number;
  for (const std::string& function : selected_.analysis.steps[index].functions) {
    if (!is_omitted && !has(pool_->capabilities().functions, function)) {
      return skip(fmt::format("the subject has no {}", function));
    }
  }
  const TakeStep request{timelines_.loaded_versions(),
                         timelines_.versions_at(number),
                         plan_.nth,
                         options_.timed && !step.measure.empty() && !is_omitted,
                         options_.cold_cache,
                         is_omitted};
  Outcomes outcomes =
      pool_->ask(request, case_.timeout + step.delay_seconds() + 3 * setup_timeout_);
  is_saving_ = selected_.analysis.steps[index].leaves_save_in_flight;
  if (!is_omitted) note_known_failures(number);
  result_.step = number;
  result_.line = step.where.line;
  result_.op = step.op_name();
  result_.result_state = selected_.analysis.steps[index].state;
  if (std::ranges::any_of(outcomes,
                          [](const auto& each) { return each && !each->raised.empty(); })) {
    result_.refused_steps.insert(number);
  }
  if (step.fault && !note_fault(step, outcomes)) return false;
  timelines_.observe(number, outcomes);
  if (!accept(outcomes)) return false;
  const auto* corrupt = std::get_if<op::Corrupt>(&step.operation);
  if (corrupt != nullptr && corrupt->sweeps() && !note_damage(outcomes)) return false;
  result_.stopped_at_step = 0;
  result_.steps_passed = number;
  for (const auto& outcome : outcomes) {
    if (result_.unchecked_reason.empty())
      result_.unchecked_reason = outcome.value().unchecked_reason;
    const std::vector<ReportedBytes>& own = outcome.value().trained_bytes;
    trained_bytes_.insert(trained_bytes_.end(), own.begin(), own.end());
  }
  if (request.timed) {
    Sample& sample = result_.samples.emplace_back(Sample{number, subject_.name});
    for (const auto& outcome : outcomes) sample.costs.push_back(outcome.value().cost);
  }
  if (timelines_.ends_at(number)) result_.ended_early_at = number;
  return result_.ended_early_at == 0;
}

bool Attempt::restart(const op::Restart& restart, size_t index) {
  // A control has no fault to recover from, so its ranks may go back to the idle pools.
  if (plan_.control.kind != Control::Kind::none) end_case();
  pool_.reset();
  is_saving_ = false;
  ++restarts_;
  if (case_.cuts_power() && SyncJournal(folder_).is_cut()) {
    const auto losses = SyncJournal(folder_).restore(plan_.names_after_power_cut);
    result_.faults.push_back(
        (plan_.names_after_power_cut == SyncJournal::Names::synced
             ? "the disk kept only the data and the names that had been synced"
             : "the disk kept all names, but only the data that had been synced") +
        (losses.empty() ? "" : ", so " + shorten(join(losses, ", "), kMaxLossesLength)));
  }
  if (restart.subject)
    subject_ = CaseRunner::restart_subject(*restart.subject, *selected_.file, options_);
  if (uses_restart_python()) subject_ = subject_.on_interpreter(options_.restart_python);
  // Ranks normally start when a step needs them. If the restart is the last step they start now, so
  // that it is still tested.
  return result_.verdict == Verdict::pass && (index + 1 < case_.steps.size() || begin(index + 1));
}

bool Attempt::uses_restart_python() const {
  return restarts_ > 0 && subject_.is_python && !options_.restart_python.empty();
}

// Entries record what one release does to its own checkpoints. Between two releases, a failure that
// is known of either may come, but only one that is known of both must.
void Attempt::note_known_failures(int step) {
  std::vector<RankSoftware> involved = {result_.software.back()};
  for (const RankSoftware& earlier : result_.software) {
    if (uses_restart_python() && earlier.subject == subject_.name) involved.push_back(earlier);
  }
  for (const KnownFailure& known : case_.known_failures) {
    if (known.step != step) continue;
    const auto releases = [&](const std::string& subject) {
      return std::ranges::count_if(involved, [&](const RankSoftware& each) {
        return applies_to(known, subject, each.versions, options_.platform.backend);
      });
    };
    if (const auto count = releases(subject_.name); count > 0) {
      if (!options_.known_failures) continue;
      known_failures_.allowed.push_back(known);
      if (count == std::ssize(involved)) known_failures_.required.push_back(known);
    } else if (result_.versions.contains("python") && releases("pytorch") > 0) {
      known_failures_.of_pytorch.push_back(known);
    }
  }
}

// Records where the step's fault fired, or handles a fault that never did.
bool Attempt::note_fault(const Step& step, Outcomes& outcomes) {
  const Fault& fault = step.fault.value();
  const std::optional<Outcome>& target = outcomes[fault.rank.value];
  if (target && !target->injected.empty()) {
    result_.faults.push_back(
        fmt::format("in step {}, rank {} {}", result_.step, fault.rank.value, target->injected));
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
      "the fault never fired: in step {}, rank {} makes no {} number {}", result_.step,
      fault.rank.value,
      fault.at == Fault::Point::any ? "file call" : Fault::kPoints[static_cast<size_t>(fault.at)],
      fault.nth.value_or(1));
  if (!subject_.is_reference || options_.has_random_faults) return skip(text);
  record({Status::error, {{{fault.rank.value}, {.text = text}}}});
  return false;
}

// Records the damage that a sweep has done in this step. Returns false once the sweep is complete.
bool Attempt::note_damage(const Outcomes& outcomes) {
  for (const auto& outcome : outcomes) {
    if (outcome.value().injected.empty()) continue;
    result_.faults.push_back(fmt::format("in step {}, {}", result_.step, outcome->injected));
    result_.sweep_points = plan_.nth;
    return true;
  }
  return plan_.nth == 1 && skip("the checkpoint's files are empty, so there is nothing to damage");
}

// A forked process maps its libraries' pages again as it first uses them. That would count as the
// subject's time and memory, so ranks are started afresh wherever either is measured.
bool Attempt::may_fork() const {
  const bool bounds_memory = std::ranges::any_of(
      case_.steps, [](const Step& step) { return step.expect.max_extra_memory.has_value(); });
  return options_.forks_ranks && !subject_.fork_server.empty() && !options_.timed &&
         !bounds_memory && options_.platform.launcher.command.empty();
}

// Gets an idle or a new pool, and has its ranks build the states that they hold before the step at
// `index`.
bool Attempt::begin(size_t index) {
  const CaseAnalysis& analysis = selected_.analysis;
  const Topology& topology = index == 0 ? analysis.first : analysis.steps[index - 1].topology;
  const int ranks = topology.ranks;
  result_.subject = subject_.name;
  result_.ranks = ranks;
  is_reusable_ = true;
  if (has(subject_.command, reference_program()) && !has_reference()) return skip(kNoReference);
  const PoolKind kind{
      subject_,
      ranks,
      std::min(topology.hosts, ranks),
      analysis.intercepts_files,
      options_.timed,
      may_fork() ? std::optional(subject_.has_random_hash_seed ? restarts_ % 2 : 0) : std::nullopt};
  for (const auto& [skipped, reason] : source_.skipped_kinds) {
    if (skipped == kind) return skip(reason);
  }
  pool_ = source_.idle.take(kind);
  const bool was_idle = pool_ != nullptr;
  if (was_idle) {
    pool_->mark_logs();
  } else if (!start_pool(kind)) {
    return false;
  }
  pool_->set_silence_timeout(case_.timeout * kHostSilenceFraction);
  result_.versions = pool_->capabilities().versions;
  result_.gpu = pool_->capabilities().gpu;
  const RankSoftware software{subject_.name, result_.versions, uses_restart_python()};
  if (result_.software.empty() || result_.software.back() != software) {
    result_.software.push_back(software);
  }
  for (const std::string& device : selected_.analysis.devices) {
    if (!has(pool_->capabilities().devices, device)) {
      return skip(fmt::format("the ranks have no {} device", device));
    }
  }
  if (!case_.jobs.empty() && !has(pool_->capabilities().functions, "train")) {
    return skip("the subject has no training job");
  }
  const Scenario& scenario = selected_.file->scenario;
  const Outcomes outcomes =
      pool_->ask(BeginCase{scenario.name(), scenario.source(), selected_.index, options_.seed,
                           static_cast<int>(index), folder_, setup_timeout_,
                           timelines_.loaded_versions(), scenario.extras().reads_back,
                           scenario.extras().trees, trained_bytes_, plan_.control},
                 3 * setup_timeout_);
  if (was_idle && judge(outcomes).status >= Status::crash) {
    pool_.reset();  // A rank may have died between cases.
    return begin(index);
  }
  return accept(outcomes);
}

bool Attempt::start_pool(const PoolKind& kind) {
  // Idle tasks may hold the very resources that a scheduler needs for the new ones.
  if (!options_.platform.launcher.command.empty()) source_.idle.clear();
  pool_ = std::make_unique<RankPool>(kind, source_.scratch);
  if (accept(pool_->start(options_.platform, source_.fork_servers))) return true;
  if (result_.verdict == Verdict::skip)
    source_.skipped_kinds.emplace_back(kind, result_.skip_reason);
  is_reusable_ = false;
  return false;
}

// Returns the pool to the idle ones if it can be reused. A rank that dies or hangs while it frees
// the case's memory fails the case.
void Attempt::end_case() {
  if (!pool_ || !is_reusable_ || is_saving_) return;
  const Judgement judgement = judge(pool_->ask(EndCase(), 3 * setup_timeout_));
  if (judgement.status == Status::ok) {
    source_.idle.put(std::move(pool_));
  } else if (result_.verdict == Verdict::pass) {
    record(judgement);
  }
}

bool Attempt::skip(std::string reason) {
  result_.verdict = Verdict::skip;
  result_.skip_reason = std::move(reason);
  return false;
}

// Judges the outcomes of a request, and records the result unless all is well.
bool Attempt::accept(const Outcomes& outcomes) {
  const Judgement judgement = judge(outcomes);
  is_reusable_ =
      is_reusable_ && pool_->has_all_ranks() &&
      leaves_ranks_reusable(outcomes, subject_.is_reference, pool_->capabilities().fresh_groups);
  if (judgement.status == Status::ok) return true;
  record(judgement);
  return false;
}

void Attempt::record(const Judgement& judgement) {
  if (judgement.status == Status::harness_error) fail(judgement.problems.at(0));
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
    source_.scratch.keep_logs();
    message += fmt::format("\nlog of rank {} ({}):\n{}", log.rank, log.file, trim(log.tail));
  }
  throw std::runtime_error(message);
}

}  // namespace harness
