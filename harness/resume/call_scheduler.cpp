#include "resume/call_scheduler.h"

#include <fcntl.h>

#include <algorithm>

#include "faults/process_activity.h"

namespace harness::resume {
namespace {

constexpr std::chrono::milliseconds kSampleGap(4);
constexpr int kBlockedSamples = 6;
constexpr std::chrono::seconds kLongestWait(2);

// A rank that writes thousands of files follows the leader for only this many of them.
constexpr int kMostDelaysInStep = 12;

bool creates_file(const ProgramEvent& event) {
  return event.call.kind == FileCall::Kind::open && (event.call.flags & O_CREAT) != 0 &&
         (event.call.flags & O_APPEND) == 0;
}

bool changes_names(const ProgramEvent& event) {
  return creates_file(event) || event.call.kind == FileCall::Kind::rename ||
         event.call.kind == FileCall::Kind::remove;
}

}  // namespace

int CallScheduler::leader_at(int step) const {
  const auto earlier =
      std::distance(steps_with_files_.begin(), steps_with_files_.lower_bound(step));
  const std::map<int, pid_t>& processes = ranks_.processes();
  return earlier % 3 == 2 ? processes.rbegin()->first : processes.begin()->first;
}

bool CallScheduler::must_follow(const ProgramEvent& event, const ChangeOrigin& origin) {
  if (ranks_.processes().size() < 2 || !changes_names(event)) return false;
  if (origin.step > 0 && creates_file(event)) steps_with_files_.insert(origin.step);
  if (origin.rank != leader_at(origin.step)) {
    return !leader_polls_ && ++delays_[{origin.rank, origin.step}] <= kMostDelaysInStep;
  }
  leader_polls_ = false;
  return false;
}

void CallScheduler::submit(ProgramEvent event) {
  const ChangeOrigin origin = ranks_.origin_of(event.call.thread);
  for (Waiting& waiting : waiting_) {
    // The caller was waiting only for us, so it has not been blocked.
    if (waiting.awaits != Awaits::next_step) waiting.blocked_samples = 0;
  }
  std::optional<Awaits> awaits;
  if (event.report) {
    leader_polls_ = false;
    const bool has_delayed_save = std::ranges::any_of(waiting_, [&](const Waiting& each) {
      return each.awaits == Awaits::next_step && each.origin.rank == origin.rank;
    });
    if (has_delayed_save) awaits = Awaits::background;
  } else if (origin.is_background && creates_file(event) &&
             released_at_[origin.rank] < origin.step) {
    background_[origin.rank].insert(origin.process);
    awaits = Awaits::next_step;
  } else if (must_follow(event, origin)) {
    awaits = Awaits::leader;
  }
  if (!awaits) return answer_(event);
  waiting_.push_back({std::move(event), origin, *awaits});
}

bool CallScheduler::is_due(Waiting& waiting) {
  const ChangeOrigin& origin = waiting.origin;
  const std::map<int, pid_t>& ranks = ranks_.processes();
  std::set<pid_t> awaited;
  if (waiting.awaits == Awaits::leader) {
    const int leader = leader_at(origin.step);
    if (ranks_.origin_of(ranks.at(leader)).step > origin.step) return true;
    awaited = background_[leader];
    awaited.insert(ranks.at(leader));
  } else if (waiting.awaits == Awaits::next_step) {
    if (ranks_.origin_of(waiting.event.call.thread).step > origin.step) return true;
    for (const auto& [rank, process] : ranks) awaited.insert(process);
  } else {
    if (std::ranges::any_of(
            waiting_, [](const Waiting& each) { return each.awaits != Awaits::background; })) {
      return false;
    }
    for (const auto& [rank, processes] : background_)
      awaited.insert(processes.begin(), processes.end());
  }
  waiting.blocked_samples =
      std::ranges::all_of(awaited, is_blocked) ? waiting.blocked_samples + 1 : 0;
  if (waiting.blocked_samples >= kBlockedSamples) return true;
  if (Clock::now() - waiting.since < kLongestWait) return false;
  leader_polls_ = leader_polls_ || waiting.awaits == Awaits::leader;
  return true;
}

void CallScheduler::poll() {
  if (waiting_.empty() || Clock::now() - last_sample_ < kSampleGap) return;
  last_sample_ = Clock::now();
  const auto due = std::ranges::find_if(waiting_, [this](Waiting& each) { return is_due(each); });
  if (due == waiting_.end()) return;
  Waiting released = std::move(*due);
  waiting_.erase(due);
  if (released.awaits != Awaits::next_step) return answer_(released.event);
  released_at_[released.origin.rank] = ranks_.origin_of(released.event.call.thread).step;
  submit(std::move(released.event));
}

}  // namespace harness::resume
