#include "verdict/known_failures.h"

#include <algorithm>

#include "scenario/parse_expect.h"

namespace harness {
namespace {

// Returns whether `pattern` matches some problem, and every exception that is not just a lost peer.
bool matches_exceptions(const std::string& pattern, const std::vector<Problem>& problems) {
  const auto matches = [&](const Problem& each) {
    return message_matches(pattern, each.finding.text);
  };
  return !pattern.empty() && std::ranges::any_of(problems, matches) &&
         std::ranges::all_of(problems, [&](const Problem& each) {
           const bool has_raised = each.finding.text.find(" raised ") != std::string::npos;
           return !has_raised || each.lost_peer || matches(each);
         });
}

}  // namespace

bool applies_to(const KnownFailure& known, const std::string& subject,
                const std::map<std::string, std::string>& versions, const std::string& backend) {
  const auto within = [&](const std::vector<VersionRange>& ranges, const char* name) {
    return ranges.empty() || std::ranges::any_of(ranges, [&](const VersionRange& range) {
             return versions.contains(name) && range.contains(versions.at(name));
           });
  };
  return known.subject == subject && within(known.torch, "torch") &&
         within(known.python, "python") && known.backend.value_or(backend) == backend;
}

bool matches_failure(const KnownFailure& known, int step, Verdict verdict,
                     const std::vector<Problem>& problems) {
  if (known.step != step || std::ranges::count(known.verdicts, verdict) == 0) return false;
  if (verdict == Verdict::error && !matches_exceptions(known.exception, problems)) return false;
  return std::ranges::all_of(problems, [&](const Problem& problem) {
    // An exception, a hang or a crash has no path to compare. A wrong result must have a path that
    // the entry covers.
    return (problem.finding.state.empty() && verdict != Verdict::wrong) ||
           known.covers(problem.finding.path);
  });
}

}  // namespace harness
