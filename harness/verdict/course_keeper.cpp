#include "verdict/course_keeper.h"

#include <fmt/format.h>

#include <algorithm>

namespace harness {
namespace {

using Status = Outcome::Status;

std::string finding(int version) {
  return version == 0 ? "found no checkpoint"
                      : fmt::format("found the checkpoint that step {} saved", version);
}

}  // namespace

std::vector<int> CourseKeeper::versions_at(int step) const {
  std::set<int> versions;
  for (const Course& course : courses_) {
    if (course.discoveries.contains(step)) versions.insert(course.discoveries.at(step));
  }
  return {versions.begin(), versions.end()};
}

void CourseKeeper::observe(int step, Outcomes& outcomes) {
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

  const int version = discoveries_[step] = shared.back();
  std::erase_if(courses_, [&](const Course& each) { return each.discoveries.at(step) != version; });
  for (const int save : courses_[0].newer_saves[step]) {
    if (!returned_.contains(save)) continue;
    blame([&](const Outcome& /*own*/) {
      return fmt::format("{}, although rank {} returned from step {} as if its save had succeeded",
                         finding(version), returned_.at(save), save);
    });
  }
}

}  // namespace harness
