#include "warden/case_keeper.h"

#include <fmt/format.h>

#include <filesystem>
#include <thread>

#include "scenario/parse_expect.h"
#include "values/text.h"
#include "warden/peak_memory.h"

namespace harness {
namespace {

using Status = Outcome::Status;

// The subject's own deadline comes first, so that a rank that waits for a stuck peer can say so.
constexpr double kSubjectsShare = 0.75;

void worsen(Outcome& outcome, Status status, std::string message) {
  if (status <= outcome.status) return;
  outcome.status = status;
  outcome.message = std::move(message);
}

// No operation has touched the state, so the fault is the rank library's.
std::runtime_error built_wrongly(const Finding& finding) {
  return std::runtime_error(fmt::format("the rank built {} wrongly: {}: {}", quote(finding.state),
                                        finding.path, finding.text));
}

}  // namespace

CaseKeeper::CaseKeeper(Child& rank, const StartRank& start, const Capabilities& capabilities,
                       Case scenario, const BeginCase& begin)
    : rank_(rank),
      client_(rank.channel()),
      start_(start),
      scratch_folder_(begin.scratch_folder),
      patience_(begin.patience),
      case_(std::move(scenario)),
      world_(case_, {begin.seed, start.device}),
      checker_(world_, start.rank, capabilities.own_gpu) {
  while (world_.steps_taken() < begin.steps_taken) world_.advance();
}

void CaseKeeper::allow(double seconds, const std::string& activity) {
  rank_.channel().set_deadline(seconds_from_now(seconds));
  awaited_ = fmt::format("{} within {:g} s", activity, seconds);
}

void CaseKeeper::start_report(const std::string& result) {
  std::vector<std::string> names;
  for (const auto& [name, state] : world_.holdings(start_.rank)) {
    if (state->retired_by == 0) names.push_back(name);
  }
  client_.start_report(names, result);
}

void CaseKeeper::begin() {
  allow(patience_, "building its states");
  client_.group(world_.topology(), case_.timeout * kSubjectsShare);
  for (const auto& [name, state] : world_.holdings(start_.rank)) client_.build(name, *state);
  start_report("");
  const std::vector<Finding> findings = checker_.check(client_.finish_report(), "", nullptr);
  if (!findings.empty()) throw built_wrongly(findings[0]);
}

void CaseKeeper::edit(RankEffect::Edit edit, const std::string& name) {
  using enum RankEffect::Edit;
  if (edit == build || edit == drop) client_.drop(name);
  if (edit == build) client_.build(name, held(name));
  if (edit == overwrite) client_.overwrite(name, held(name));
}

void CaseKeeper::judge(const Step& step, const Invocation& invocation,
                       const std::optional<Raised>& raised, Outcome& outcome) const {
  const auto& [call, refusal] = invocation;
  if (!raised) {
    if (!refusal) return;
    worsen(outcome, Status::wrong,
           fmt::format("expected {} to be refused with {} ({}), but it returned", call.function,
                       refusal->kind_name(), refusal->reason));
    return;
  }
  outcome.raised = true;
  const std::string what =
      fmt::format("{} raised {}{}: {}", call.function, raised->type,
                  raised->kind.empty() ? "" : " (" + raised->kind + ")", raised->message);
  const bool is_refusal = raised->category == "refusal";
  if (!refusal) {
    worsen(outcome, is_refusal && step.expect.may_refuse ? Status::refused : Status::error, what);
  } else if (!is_refusal || (start_.is_reference && raised->kind != refusal->kind_name())) {
    worsen(outcome, Status::error,
           fmt::format("expected a refusal with {}, but {}", refusal->kind_name(), what));
  } else if (step.expect.message && !message_matches(*step.expect.message, raised->message)) {
    worsen(outcome, Status::error,
           fmt::format("expected a message that matches {}, but {}", quote(*step.expect.message),
                       what));
  }
}

// Leaves a report on its way.
Outcome CaseKeeper::make_calls(const Step& step, const Effect& effect) {
  const std::vector<Invocation>& calls = effect.ranks[start_.rank].calls;
  const auto found = step.options.find(start_.subject);
  const Node options = found == step.options.end() ? Node{.kind = Node::Kind::dict} : found->second;
  const double delay = step.delay ? static_cast<double>(step.delay->milliseconds) / 1000 : 0;
  const bool is_late = step.delay && step.delay->rank.value == start_.rank;

  for (const Invocation& invocation : calls) {
    if (!invocation.call.from) continue;
    client_.unsettle(*invocation.call.from, held(*invocation.call.from));
    break;
  }
  std::optional<PeakMemory> memory;
  if (step.expect.max_extra_memory) memory.emplace(rank_.pid());
  if (is_late) std::this_thread::sleep_for(std::chrono::duration<double>(delay));

  Outcome outcome{.called = true};
  allow(case_.timeout + (is_late ? 0 : delay), step.op_name);
  for (const Invocation& invocation : calls) {
    Call call = invocation.call;
    if (call.checkpoint)
      call.checkpoint = std::filesystem::path(scratch_folder_) / *call.checkpoint;
    const double timeout = case_.timeout * kSubjectsShare + delay;
    const auto gives_up = seconds_from_now(timeout);
    client_.start_call(call, options, timeout);
    if (&invocation == &calls.back() && !memory) start_report(effect.state);
    try {
      std::optional<Raised> raised = client_.finish_call();
      // However it is worded, an exception that took the whole timeout is a timeout.
      if (raised && raised->category == "refusal" && Clock::now() >= gives_up) {
        raised->category = "connection";
        raised->type += " once its timeout had passed";
      }
      judge(step, invocation, raised, outcome);
    } catch (const Skipped& reason) {
      worsen(outcome, Status::skip, reason.what());
    }
  }
  allow(patience_, "reporting its states");
  if (memory) {
    const int64_t rise = memory->rise();
    const std::vector<int64_t>& limits = *step.expect.max_extra_memory;
    const int64_t limit = limits[limits.size() == 1 ? 0 : world_.topology().position(start_.rank)];
    if (rise > limit) {
      outcome.findings.push_back(
          {.text = fmt::format("expected at most {} of extra memory, found a rise of {}",
                               show_bytes(static_cast<double>(limit)),
                               show_bytes(static_cast<double>(rise)))});
    }
    start_report(effect.state);
  }
  return outcome;
}

Outcome CaseKeeper::take_step() {
  const Step& step = case_.steps.at(world_.steps_taken());
  const Effect effect = world_.advance();
  const RankEffect& own = effect.ranks[start_.rank];
  allow(patience_, "building its states");
  Outcome outcome;
  if (own.calls.empty()) {
    edit(own.edit, effect.state);
    start_report(effect.state);
  } else {
    outcome = make_calls(step, effect);
  }
  Report report = client_.finish_report();
  if (outcome.status != Status::ok) return outcome;

  // Only the reference promises to leave a template alone when it refuses.
  if (outcome.raised && !start_.is_reference && own.gets_result &&
      world_.find(start_.rank, effect.state) != nullptr) {
    world_.relocate(start_.rank, effect.state);
    client_.build(effect.state, held(effect.state));
    start_report(effect.state);
    report = client_.finish_report();
  }
  // Until the two names are joined, the buffers are watched under the source's only.
  if (own.result_is && report.states.contains(effect.state)) {
    report.states.at(effect.state).watched = report.states.at(*own.result_is).watched;
  }
  for (Finding& finding : checker_.check(report, effect.state, &step)) {
    outcome.findings.push_back(std::move(finding));
  }
  if (!outcome.findings.empty()) {
    if (own.edit == RankEffect::Edit::build && outcome.findings[0].state == effect.state) {
      throw built_wrongly(outcome.findings[0]);
    }
    outcome.status = Status::wrong;
  } else if (own.result_is) {
    client_.alias(effect.state, *own.result_is);
  }
  return outcome;
}

}  // namespace harness
