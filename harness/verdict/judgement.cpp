#include "verdict/judgement.h"

#include <algorithm>
#include <tuple>

namespace harness {

using Status = Outcome::Status;

Judgement judge(const Outcomes& outcomes) {
  const auto any_is = [&](Status status) {
    return std::ranges::any_of(outcomes,
                               [&](const auto& each) { return each && each->status == status; });
  };
  const bool any_skipped = any_is(Status::skip);
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(outcomes); ++rank) {
    const std::optional<Outcome>& outcome = outcomes[rank];
    if (!outcome) continue;
    const bool was_left_alone = outcome->status == Status::hang ||
                                outcome->status == Status::refused || outcome->lost_peer ||
                                outcome->missed_refusal;
    if (!any_skipped || outcome->status == Status::skip || !was_left_alone) ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, std::greater(), [&](int rank) { return outcomes[rank]->status; });

  Judgement judgement{outcomes[ranks.at(0)]->status};
  std::map<std::tuple<std::string, std::string, std::string>, size_t> positions;
  const auto add = [&](int rank, const Finding& finding) {
    const auto [entry, is_new] =
        positions.try_emplace({finding.state, finding.path, finding.text}, positions.size());
    if (is_new) judgement.problems.push_back({{}, finding, outcomes[rank]->lost_peer});
    judgement.problems[entry->second].ranks.push_back(rank);
  };
  const bool any_refused = !any_skipped && any_is(Status::refused);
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

bool discount_unfired_fault(Outcomes& outcomes) {
  bool went_well = true;
  for (std::optional<Outcome>& outcome : outcomes) {
    if (!outcome) return false;
    if (outcome->status == Status::wrong && outcome->missed_refusal) {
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

bool leaves_ranks_reusable(const Outcomes& outcomes, bool is_reference, bool fresh_groups) {
  const bool any_skipped = std::ranges::any_of(
      outcomes, [](const auto& outcome) { return outcome && outcome->status == Status::skip; });
  return std::ranges::all_of(outcomes, [&](const std::optional<Outcome>& outcome) {
    if (!outcome || outcome->status >= Status::hang) return false;
    if (fresh_groups || outcome->status == Status::skip) return true;
    // A call that a skipping peer never joined, or an exception from a subject other than the
    // reference, may leave unread messages in the process group.
    return outcome->status <= Status::refused && !(any_skipped && outcome->called) &&
           (outcome->raised.empty() || is_reference);
  });
}

}  // namespace harness
