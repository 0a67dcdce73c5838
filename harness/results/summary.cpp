#include "results/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness {
namespace {

constexpr size_t kMaxProblems = 10;
constexpr size_t kMaxProblemLength = 3000;
constexpr size_t kMaxStacksLength = 20000;

std::string indent_rest(std::string_view text, const char* margin) {
  return join(split(trim(text), '\n'), std::string("\n") + margin);
}

std::string show_problem(const Problem& problem, const std::string& result_state) {
  const auto& [state, path, text] = problem.finding;
  std::string place = path;
  if (!state.empty() && (state != result_state || path.empty())) {
    place += (path.empty() ? "state " : " of ") + quote(state);
  }
  return fmt::format("{}  {}{}{}", show_ranks(problem.ranks), place, place.empty() ? "" : "  ",
                     indent_rest(shorten(text, kMaxProblemLength), "    "));
}

std::string show_software(const RankSoftware& software) {
  const auto torch = software.versions.find("torch");
  if (torch == software.versions.end()) return software.subject;
  return software.subject + (software.subject == "pytorch" ? " " : " on torch ") + torch->second;
}

std::map<std::string, std::string> first_versions(const RunSummary& run, const auto& is_wanted) {
  for (const CaseResult& result : run.cases) {
    const auto found = std::ranges::find_if(result.software, is_wanted);
    if (found != result.software.end()) return found->versions;
  }
  return {};
}

}  // namespace

bool RunSummary::fails(const CaseResult& result) const {
  if (result.verdict == Verdict::skip) return no_skips;
  return result.verdict != Verdict::pass && result.verdict != Verdict::known;
}

size_t RunSummary::count(Verdict verdict) const {
  return std::ranges::count(cases, verdict, &CaseResult::verdict);
}

size_t RunSummary::failures() const {
  return std::ranges::count_if(cases, [&](const CaseResult& result) { return fails(result); });
}

std::map<std::string, std::string> RunSummary::versions() const {
  return first_versions(*this, [&](const RankSoftware& each) {
    return each.subject == subject && !each.on_restart_python;
  });
}

std::map<std::string, std::string> RunSummary::restart_versions() const {
  return first_versions(*this, &RankSoftware::on_restart_python);
}

std::string software_of(const CaseResult& result) {
  if (!result.used_restart_python()) return show_software({result.subject, result.versions});
  std::vector<std::string> stages;
  stages.reserve(result.software.size());
  for (const RankSoftware& each : result.software) stages.push_back(show_software(each));
  return join(stages, ", then ");
}

std::string message_of(const CaseResult& result) {
  std::vector<std::string> lines;
  if (result.verdict == Verdict::skip && !result.program) lines.push_back(result.skip_reason);
  if (const auto& known = result.known_failure) {
    const std::string what = result.program ? "it" : fmt::format("step {}", known->step);
    lines.push_back(result.verdict == Verdict::fixed
                        ? fmt::format("passed, although {} is recorded to fail: {}\n"
                                      "narrow or remove that [[known_failure]] in {}",
                                      what, known->reason, result.file)
                        : (known->by_design ? "by design: " : "") + known->reason);
  }
  if (result.program) lines.push_back(result.program->message);
  if (result.verdict == Verdict::pass && result.sweep_points > 0) {
    lines.push_back("the sweep tried each of " + plural(result.sweep_points, "place"));
  } else if (result.verdict == Verdict::pass && result.ended_early_at > 0) {
    lines.push_back(fmt::format("ended at step {}: the interrupted save had left no checkpoint",
                                result.ended_early_at));
  }
  if (!result.problems.empty()) {
    lines.push_back(result.step == 0 ? result.file + "  before the first step"
                                     : fmt::format("{}:{}  step {}: {}", result.file, result.line,
                                                   result.step, result.op));
    if (!result.control.empty()) lines.push_back(result.control + ":");
    for (const std::string& fault : result.faults) lines.push_back("fault: " + fault);
  }
  for (size_t i = 0; i < std::min(result.problems.size(), kMaxProblems); ++i) {
    lines.push_back(show_problem(result.problems[i], result.result_state));
  }
  if (result.problems.size() > kMaxProblems) {
    lines.push_back(fmt::format("and {} more", result.problems.size() - kMaxProblems));
  }
  if (result.has_unnamed_known_error) {
    lines.emplace_back(
        R"(a known error must name its exception: add exception = "..." to its entry)");
  }
  if (result.shared_with_pytorch) {
    lines.push_back("PyTorch itself fails this step too, perhaps for another cause: " +
                    result.shared_with_pytorch->reason);
  }
  std::map<std::string, std::vector<int>> by_stack;
  for (const auto& [rank, stacks] : result.stacks) by_stack[stacks].push_back(rank);
  for (const auto& [stacks, ranks] : by_stack) {
    lines.push_back(fmt::format("stacks of {}:\n  {}", show_ranks(ranks),
                                indent_rest(shorten(stacks, kMaxStacksLength), "  ")));
  }
  return printable(join(lines, "\n"));
}

std::string logs_of(const CaseResult& result) {
  std::vector<std::string> parts;
  parts.reserve(result.logs.size());
  for (const RankLog& log : result.logs) {
    parts.push_back(fmt::format("log of rank {} ({}):\n  | {}", log.rank, log.file,
                                indent_rest(log.tail, "  | ")));
  }
  if (result.program && !result.program->output.empty()) {
    parts.push_back("the program's output:\n  | " + indent_rest(result.program->output, "  | "));
  }
  return printable(join(parts, "\n"));
}

}  // namespace harness
