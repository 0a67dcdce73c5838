#include "supervisor/runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "supervisor/course_keeper.h"
#include "supervisor/errors.h"
#include "supervisor/installation.h"
#include "supervisor/judgement.h"
#include "values/text.h"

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

// Whether the ranks can take another case.
bool leaves_ranks_sound(const Pool::Outcomes& outcomes, const Pool& pool) {
  const bool any_skipped = std::ranges::any_of(
      outcomes, [](const auto& outcome) { return outcome && outcome->status == Status::skip; });
  return std::ranges::all_of(outcomes, [&](const std::optional<Outcome>& outcome) {
    if (!outcome || outcome->status == Status::hang || outcome->status >= Status::crash) {
      return false;
    }
    if (pool.capabilities().fresh_groups || outcome->status == Status::skip) return true;
    // A call that peers left, or another subject's refusal, may leave messages in the group.
    return outcome->status == Status::ok && !(any_skipped && outcome->called) &&
           (outcome->raised.empty() || pool.kind().subject.is_reference);
  });
}

}  // namespace

// One case in progress. Its steps return false once the case is over.
class Runner::Attempt {
 public:
  // `nth` is the call at which a sweep's fault fires.
  Attempt(Runner& runner, RunnerOptions options, const SelectedCase& selected, int64_t nth,
          const std::set<int>& omitted)
      : runner_(runner),
        options_(std::move(options)),
        selected_(selected),
        case_(selected.file->scenario.make_case(selected.index)),
        folder_(runner.scratch_.make_folder("case")),
        patience_(kBasePatience + selected.outline.peak_bytes / kSlowestBytesPerSecond),
        nth_(nth),
        omitted_(omitted),
        courses_(selected.outline.courses),
        subject_(options_.subject),
        result_{.name = selected.name,
                .file = selected.file->path,
                .description = case_.description,
                .source = case_.source,
                .subject = subject_.name} {}

  ~Attempt() {
    pool_.reset();
    runner_.scratch_.discard(folder_);
  }

  CaseResult run() {
    for (size_t index = 0; index < case_.steps.size() && take_step(index);) ++index;
    if (pool_ && is_reusable_ && !is_saving_) end_case();
    if (result_.verdict == Verdict::pass && !unchecked_.empty()) skip(unchecked_);
    return std::move(result_);
  }

  const std::vector<KnownFailure>& due() const { return due_; }

 private:
  bool take_step(size_t index) {
    const Step& step = case_.steps[index];
    if (const auto* restart = std::get_if<op::Restart>(&step.operation)) {
      pool_.reset();
      is_saving_ = false;
      if (restart->subject)
        subject_ = restart_subject(*restart->subject, *selected_.file, options_);
      // Ranks start when a step needs them, and for a last restart, so that it is not left untried.
      return index + 1 < case_.steps.size() || begin(index + 1);
    }
    if (!pool_ && !begin(index)) return false;
    const int number = static_cast<int>(index) + 1;
    const bool is_omitted = omitted_.contains(number);
    result_.stopped_at = number;
    for (const std::string& function : selected_.outline.steps[index].functions) {
      if (!is_omitted && !has(pool_->capabilities().functions, function)) {
        return skip(fmt::format("the subject has no {}", function));
      }
    }
    const TakeStep request{courses_.discoveries(),
                           courses_.versions_at(number),
                           nth_,
                           options_.timed && !step.measure.empty() && !is_omitted,
                           options_.cold_cache,
                           is_omitted};
    Pool::Outcomes outcomes =
        pool_->ask(request, case_.timeout + step.delay_seconds() + 3 * patience_);
    is_saving_ = selected_.outline.steps[index].leaves_save_in_flight;
    for (const KnownFailure& known : case_.known_failures) {
      if (options_.known_failures && known.step == number && !is_omitted &&
          concerns(known, subject_.name, result_.versions, options_.platform.backend)) {
        due_.push_back(known);
      }
    }
    result_.step = number;
    result_.line = step.where.line;
    result_.op = step.op_name;
    result_.result_state = selected_.outline.steps[index].state;
    if (step.fault && !note_fault(step, outcomes)) return false;
    courses_.observe(number, outcomes);
    if (!accept(outcomes)) return false;
    result_.stopped_at = 0;
    result_.steps_passed = number;
    for (const auto& outcome : outcomes) {
      if (unchecked_.empty()) unchecked_ = outcome.value().unchecked;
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

  bool note_fault(const Step& step, Pool::Outcomes& outcomes) {
    const Fault& fault = step.fault.value();
    const std::optional<Outcome>& target = outcomes[fault.rank.value];
    if (target && !target->struck.empty()) {
      result_.faults.push_back(
          fmt::format("in step {}, rank {} {}", result_.step, fault.rank.value, target->struck));
      if (!fault.nth) result_.sweep_points = nth_;
      if (fault.ends_rank()) is_reusable_ = false;
      return true;
    }
    if (step.is_disrupted() ? !discount_unfired_fault(outcomes)
                            : judge(outcomes).status != Status::ok) {
      return true;
    }
    if (!fault.nth && nth_ > 1) return false;  // The sweep is complete.
    const std::string text = fmt::format(
        "the fault never fired: in step {}, rank {} does not get to {} {}", result_.step,
        fault.rank.value,
        fault.at == Fault::Point::any ? "file call" : Fault::kPoints[static_cast<size_t>(fault.at)],
        fault.nth.value_or(1));
    if (!subject_.is_reference) return skip(text);
    record({Status::error, {{{fault.rank.value}, {.text = text}}}});
    return false;
  }

  // Gets ranks, and has them build the declared states as they are before that step.
  bool begin(size_t index) {
    const Outline& outline = selected_.outline;
    const int ranks = (index == 0 ? outline.first : outline.steps[index - 1].topology).ranks;
    result_.subject = subject_.name;
    result_.ranks = ranks;
    is_reusable_ = true;
    if (has(subject_.command, reference_program()) && !has_reference()) return skip(kNoReference);
    const PoolKind kind{subject_, ranks, outline.intercepts_files, options_.timed};
    for (const auto& [unable, reason] : runner_.unable_) {
      if (unable == kind) return skip(reason);
    }
    pool_ = runner_.idle_.take(kind);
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
    if (!case_.jobs.empty() && !has(pool_->capabilities().functions, "train"))
      return skip("the subject has no training job");
    const Scenario& scenario = selected_.file->scenario;
    const Pool::Outcomes outcomes =
        pool_->ask(BeginCase{scenario.name(), scenario.source(), selected_.index, options_.seed,
                             static_cast<int>(index), folder_, patience_, courses_.discoveries(),
                             scenario.extras().reads_back, scenario.extras().trees, glimpses_},
                   3 * patience_);
    if (was_idle && judge(outcomes).status >= Status::crash) {
      pool_.reset();  // A rank may have died between cases.
      return begin(index);
    }
    return accept(outcomes);
  }

  bool start_pool(const PoolKind& kind) {
    // Idle tasks may hold the very resources that a scheduler needs for the new ones.
    if (!options_.platform.launcher.command.empty()) runner_.idle_.clear();
    pool_ = std::make_unique<Pool>(kind, runner_.scratch_);
    if (accept(pool_->start(options_.platform))) return true;
    if (result_.verdict == Verdict::skip) runner_.unable_.emplace_back(kind, result_.skip_reason);
    is_reusable_ = false;
    return false;
  }

  // A rank that dies or hangs while it frees the case's memory fails the case.
  void end_case() {
    const Judgement judgement = judge(pool_->ask(EndCase(), 3 * patience_));
    if (judgement.status == Status::ok) {
      runner_.idle_.put(std::move(pool_));
    } else if (result_.verdict == Verdict::pass) {
      record(judgement);
    }
  }

  bool skip(std::string reason) {
    result_.verdict = Verdict::skip;
    result_.skip_reason = std::move(reason);
    return false;
  }

  bool accept(const Pool::Outcomes& outcomes) {
    const Judgement judgement = judge(outcomes);
    is_reusable_ = is_reusable_ && leaves_ranks_sound(outcomes, *pool_);
    if (judgement.status == Status::ok) return true;
    record(judgement);
    return false;
  }

  void record(const Judgement& judgement) {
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

  [[noreturn]] void fail(const Problem& problem) {
    std::string message =
        fmt::format("while running {} on {}: {}: {}", selected_.name, subject_.name,
                    show_ranks(problem.ranks), problem.finding.text);
    for (const RankLog& log : pool_->logs()) {
      if (log.rank != problem.ranks[0]) continue;
      runner_.scratch_.keep_logs();
      message += fmt::format("\nlog of rank {} ({}):\n{}", log.rank, log.file, trim(log.tail));
    }
    throw std::runtime_error(message);
  }

  Runner& runner_;
  RunnerOptions options_;
  const SelectedCase& selected_;
  Case case_;
  std::filesystem::path folder_;
  double patience_;
  int64_t nth_;
  const std::set<int>& omitted_;
  std::string unchecked_;
  CourseKeeper courses_;
  std::vector<Glimpse> glimpses_;  // For the wardens after a restart.
  SubjectProgram subject_;
  std::unique_ptr<Pool> pool_;
  bool is_reusable_ = true;
  bool is_saving_ = false;
  std::vector<KnownFailure> due_;  // The entries about the steps that were taken.
  CaseResult result_;
};

CaseResult Runner::run(const SelectedCase& selected, const SubjectProgram& subject,
                       const std::set<int>& omitted) {
  RunnerOptions options = options_;
  options.subject = subject;
  const auto start = Clock::now();
  CaseResult result;
  std::vector<KnownFailure> due;
  // Once, unless a sweep's fault has fired and all went well.
  for (int64_t nth = 1; result.verdict == Verdict::pass && result.sweep_points == nth - 1; ++nth) {
    Attempt attempt(*this, options, selected, nth, omitted);
    CaseResult latest = attempt.run();
    if (nth > 1 && latest.sweep_points == 0 && latest.verdict == Verdict::pass) break;
    result = std::move(latest);
    due = attempt.due();
  }
  settle_known_failures(due, result);
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  if (result.verdict == Verdict::known) result.logs.clear();
  if (!result.logs.empty()) scratch_.keep_logs();
  if (result.problems.empty()) result.step = 0;
  return result;
}

SubjectProgram Runner::restart_subject(const Name& name, const ScenarioFile& file,
                                       const RunnerOptions& options) {
  if (name.value == "tested") return options.subject;
  try {
    return find_subject(name.value, file.path.parent_path(), options.python);
  } catch (const UsageError& error) {
    throw ScenarioError(name.where, error.what(),
                        "a path is relative to the scenario; \"tested\" is the run's own subject");
  }
}

}  // namespace harness
