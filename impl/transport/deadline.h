// Deadlines for calls that have none of their own, as NCCL's have not.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace shardproof::detail {

// Runs `work` on a thread of its own and passes on what it throws. If the time runs out first,
// returns false and leaves it running, so it must own all that it uses.
bool finishes_within(std::chrono::milliseconds timeout, std::function<void()> work);

// Runs an action on another thread, once, if a deadline passes.
class Alarm {
 public:
  explicit Alarm(std::function<void()> action);
  Alarm(const Alarm&) = delete;
  ~Alarm();

  // Each replaces the deadline. If the action is running, they wait for it.
  void set(std::chrono::milliseconds from_now);
  void clear();

  // True from just before the action starts.
  bool has_rung() const { return has_rung_; }

 private:
  using Clock = std::chrono::steady_clock;

  void watch();

  std::function<void()> action_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Clock::time_point next_look_;  // The thread need not be woken for a deadline after this.
  bool stopping_ = false;
  std::atomic<bool> has_rung_ = false;
  std::thread thread_;
};

// Asks until the answer is yes: eagerly at first, and then at most a millisecond apart.
void poll_until(const std::function<bool()>& is_done);

}  // namespace shardproof::detail
