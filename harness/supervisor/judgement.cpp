#include "supervisor/judgement.h"

#include <algorithm>
#include <tuple>

namespace harness {

using Status = Outcome::Status;

Judgement judge(const Pool::Outcomes& outcomes) {
  std::vector<int> ranks;
  for (size_t rank = 0; rank < outcomes.size(); ++rank) {
    if (outcomes[rank]) ranks.push_back(static_cast<int>(rank));
  }
  // A skip explains a peer that hangs or gets nothing, but not one that raises.
  const auto any_is = [&](Status status) {
    return std::ranges::any_of(ranks, [&](int rank) { return outcomes[rank]->status == status; });
  };
  const Status skip_counts_as = any_is(Status::error) ? Status::refused : Status::skip;
  std::ranges::stable_sort(ranks, std::greater(), [&](int rank) {
    return outcomes[rank]->status == Status::skip ? skip_counts_as : outcomes[rank]->status;
  });

  Judgement judgement{outcomes[ranks.at(0)]->status};
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions;
  const auto add = [&](int rank, const Finding& finding) {
    const auto [entry, is_new] =
        positions.try_emplace({finding.state, finding.path, finding.text}, positions.size());
    if (is_new) judgement.problems.push_back({{}, finding});
    judgement.problems[entry->second].ranks.push_back(rank);
  };
  const bool any_refused = any_is(Status::refused);
  for (const int rank : ranks) {
    const Outcome& outcome = *outcomes[rank];
    if (!outcome.message.empty()) add(rank, {.text = outcome.message});
    for (const Finding& finding : outcome.findings) add(rank, finding);
    if (!outcome.stacks.empty()) judgement.stacks[rank] = outcome.stacks;
    if (!outcome.called || outcome.status != Status::ok) continue;
    if (any_refused) {
      judgement.status = std::max(judgement.status, Status::error);
      add(rank, {.text = "returned, although other ranks refused"});
    } else if (judgement.status == Status::hang) {
      add(rank, {.text = outcome.raised.empty() ? "returned" : outcome.raised});
    }
  }
  return judgement;
}

bool discount_unfired_fault(Pool::Outcomes& outcomes) {
  bool went_well = true;
  for (std::optional<Outcome>& outcome : outcomes) {
    if (!outcome) return false;
    if (outcome->status == Status::wrong && outcome->findings.empty()) {
      outcome->status = Status::ok;
      outcome->message.clear();
    } else if (outcome->status == Status::ok && !outcome->raised.empty()) {
      outcome->status = Status::error;
      outcome->message = outcome->raised;
    }
    went_well = went_well && outcome->status == Status::ok;
  }
  return went_well;
}

bool concerns(const KnownFailure& known, const std::string& subject,
              const std::map<std::string, std::string>& versions, const std::string& backend) {
  const auto within = [&](const std::vector<VersionRange>& ranges, const char* name) {
    return ranges.empty() || std::ranges::any_of(ranges, [&](const VersionRange& range) {
             return versions.contains(name) && range.contains(versions.at(name));
           });
  };
  return known.subject == subject && within(known.torch, "torch") &&
         within(known.python, "python") && known.backend.value_or(backend) == backend;
}

namespace {

bool describes(const KnownFailure& known, const CaseResult& failure) {
  return known.step == failure.step && std::ranges::count(known.verdicts, failure.verdict) > 0 &&
         std::ranges::all_of(failure.problems, [&](const Problem& problem) {
           // An exception, a hang and a crash have no path; any other failure without one is not
           // "under" the glob.
           return (problem.finding.state.empty() && failure.verdict != Verdict::wrong) ||
                  known.covers(problem.finding.path);
         });
}

}  // namespace

void settle_known_failures(const std::vector<KnownFailure>& due, CaseResult& result) {
  if (result.verdict == Verdict::skip || due.empty()) return;
  if (result.verdict == Verdict::pass) {
    result.verdict = Verdict::fixed;
    result.known_failure = due[0];
    return;
  }
  const auto known = std::ranges::find_if(
      due, [&](const KnownFailure& candidate) { return describes(candidate, result); });
  if (known == due.end()) return;
  result.verdict = Verdict::known;
  result.known_failure = *known;
}

}  // namespace harness
