#include "supervisor/runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "supervisor/errors.h"
#include "supervisor/judgement.h"
#include "values/text.h"

namespace harness {
namespace {

using Status = Outcome::Status;

// Building, reporting and checking are not under test, and get this much time, and more by size.
constexpr double kBasePatience = 60;
constexpr double kSlowestBytesPerSecond = 20e6;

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
           (!outcome->raised || pool.subject().is_reference);
  });
}

}  // namespace

// One case in progress. Its steps return false once the case is over.
class Runner::Attempt {
 public:
  Attempt(Runner& runner, const SelectedCase& selected)
      : runner_(runner),
        options_(runner.options_),
        selected_(selected),
        case_(selected.file->scenario.make_case(selected.index)),
        folder_(runner.scratch_.make_folder("case")),
        patience_(kBasePatience + selected.outline.peak_bytes / kSlowestBytesPerSecond),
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
    if (pool_ && is_reusable_) end_case();
    settle_known_failures();
    return std::move(result_);
  }

 private:
  bool take_step(size_t index) {
    const Step& step = case_.steps[index];
    if (const auto* restart = std::get_if<op::Restart>(&step.operation)) {
      pool_.reset();
      if (restart->subject)
        subject_ = restart_subject(*restart->subject, *selected_.file, options_);
      // Ranks start when a step needs them, and for a last restart, so that it is not left untried.
      return index + 1 < case_.steps.size() || begin(index + 1);
    }
    if (!pool_ && !begin(index)) return false;
    for (const std::string& function : selected_.outline.steps[index].functions) {
      if (!has(pool_->capabilities().functions, function)) {
        return skip(fmt::format("the subject has no {}", function));
      }
    }
    const double delay = step.delay ? static_cast<double>(step.delay->milliseconds) / 1000 : 0;
    const Pool::Outcomes outcomes = pool_->ask(TakeStep(), case_.timeout + delay + 3 * patience_);
    for (const KnownFailure& known : case_.known_failures) {
      if (options_.known_failures && known.step == static_cast<int>(index) + 1 &&
          concerns(known, subject_.name, result_.versions, options_.platform.backend)) {
        due_.push_back(known);
      }
    }
    result_.step = static_cast<int>(index) + 1;
    result_.line = step.where.line;
    result_.op = step.op_name;
    result_.result_state = selected_.outline.steps[index].state;
    return accept(outcomes);
  }

  // Gets ranks, and has them build the declared states as they are before that step.
  bool begin(size_t index) {
    const Outline& outline = selected_.outline;
    const int ranks = (index == 0 ? outline.first : outline.steps[index - 1].topology).ranks;
    result_.subject = subject_.name;
    result_.ranks = ranks;
    is_reusable_ = true;
    if (runner_.unable_.contains(subject_.command)) return skip(runner_.unable_[subject_.command]);
    pool_ = runner_.idle_.take(subject_, ranks);
    const bool was_idle = pool_ != nullptr;
    if (was_idle) {
      pool_->mark_logs();
    } else {
      pool_ = std::make_unique<Pool>(subject_, ranks, runner_.scratch_);
      if (!accept(pool_->start(options_.platform))) {
        runner_.unable_[subject_.command] = result_.skip_reason;
        is_reusable_ = false;
        return false;
      }
    }
    result_.versions = pool_->capabilities().versions;
    for (const std::string& device : selected_.outline.devices) {
      if (!has(pool_->capabilities().devices, device)) {
        return skip(fmt::format("the ranks have no {} device", device));
      }
    }
    const Scenario& scenario = selected_.file->scenario;
    const Pool::Outcomes outcomes =
        pool_->ask(BeginCase{scenario.name(), scenario.source(), selected_.index, options_.seed,
                             static_cast<int>(index), folder_, patience_},
                   3 * patience_);
    if (was_idle && judge(outcomes).status == Status::fault) {
      pool_.reset();  // A rank may have died between cases.
      return begin(index);
    }
    return accept(outcomes);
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

  void settle_known_failures() {
    if (result_.verdict == Verdict::skip || due_.empty()) return;
    if (result_.verdict == Verdict::pass) {
      result_.verdict = Verdict::fixed;
      result_.known_failure = due_[0];
      return;
    }
    const auto known = std::ranges::find_if(
        due_, [&](const KnownFailure& candidate) { return describes(candidate, result_); });
    if (known == due_.end()) return;
    result_.verdict = Verdict::known;
    result_.known_failure = *known;
  }

  Runner& runner_;
  const RunnerOptions& options_;
  const SelectedCase& selected_;
  Case case_;
  std::filesystem::path folder_;
  double patience_;
  SubjectProgram subject_;
  std::unique_ptr<Pool> pool_;
  bool is_reusable_ = true;
  std::vector<KnownFailure> due_;  // The entries about the steps that were taken.
  CaseResult result_;
};

CaseResult Runner::run(const SelectedCase& selected) {
  const auto start = Clock::now();
  CaseResult result = Attempt(*this, selected).run();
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
