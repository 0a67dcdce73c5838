#include "verdict/timeline_tracker.h"

#include <fmt/format.h>

#include <algorithm>

namespace harness {
namespace {

using Status = Outcome::Status;

std::string finding(int version) {
  return version == 0 ? "found no usable checkpoint"
                      : fmt::format("found the checkpoint that step {} saved", version);
}

}  // namespace

std::vector<int> TimelineTracker::versions_at(int step) const {
  std::set<int> versions;
  for (const CheckpointTimeline& timeline : timelines_) {
    if (timeline.loaded_versions.contains(step)) versions.insert(timeline.loaded_versions.at(step));
  }
  return {versions.begin(), versions.end()};
}

void TimelineTracker::observe(int step, Outcomes& outcomes) {
  std::vector<Outcome*> callers;
  for (int rank = 0; rank < std::ssize(outcomes); ++rank) {
    std::optional<Outcome>& outcome = outcomes[rank];
    if (!outcome || outcome->status != Status::ok) return;
    if (!outcome->called) continue;
    callers.push_back(&*outcome);
    if (outcome->raised.empty()) returned_.try_emplace(step, rank);
  }
  std::vector<int> shared = versions_at(step);
  if (shared.empty()) return;
  for (const Outcome* outcome : callers) {
    std::erase_if(shared,
                  [&](int each) { return std::ranges::count(outcome->versions, each) == 0; });
  }
  const auto blame = [&](const std::function<std::string(const Outcome&)>& message) {
    for (Outcome* outcome : callers) {
      outcome->status = Status::wrong;
      outcome->message = message(*outcome);
    }
  };
  if (shared.empty()) {
    blame(
        [](const Outcome& own) { return finding(own.versions.back()) + ", unlike another rank"; });
    return;
  }

  const int version = loaded_versions_[step] = shared.back();
  std::erase_if(timelines_, [&](const CheckpointTimeline& each) {
    return each.loaded_versions.at(step) != version;
  });
  for (const int save : timelines_[0].newer_saves[step]) {
    if (!returned_.contains(save)) continue;
    blame([&](const Outcome& own) {
      return fmt::format(
          "{}, although rank {} returned from step {} as if its save had succeeded{}",
          finding(version), returned_.at(save), save, own.raised.empty() ? "" : "; " + own.raised);
    });
  }
}

}  // namespace harness
