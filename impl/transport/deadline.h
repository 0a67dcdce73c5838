// Deadlines for calls that have none of their own, as NCCL's have not.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace shardproof::detail {

// Runs `work` on a thread of its own and passes on what it throws. If the time runs out first,
// returns false and leaves it running, so it must own all that it uses.
bool finishes_within(std::chrono::milliseconds timeout, std::function<void()> work);

// Runs an action on another thread, once, if a wait for some peers lasts too long or is hopeless.
class Alarm {
 public:
  // `is_gone` is asked, on that thread, about peers that have kept a wait going for a while.
  Alarm(std::function<void()> action, std::function<bool(int peer)> is_gone);
  Alarm(const Alarm&) = delete;
  ~Alarm();

  // Each ends the wait before it. If the action is running, they block until it is over.
  void set(std::chrono::milliseconds timeout, std::vector<int> peers);
  void clear();

  // True from just before the action starts.
  bool has_rung() const { return has_rung_; }

  // Once it has rung: who was gone, unless it rang for the timeout.
  std::optional<int> lost_peer() const { return lost_peer_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Wait {
    Clock::time_point deadline = Clock::time_point::max();
    std::vector<int> peers;
    int looks = 0;
    std::optional<int> gone;  // At the last look.
  };

  void watch();

  std::function<void()> action_;
  std::function<bool(int)> is_gone_;
  std::mutex mutex_;
  std::condition_variable stop_;
  Wait wait_;
  bool stopping_ = false;
  std::optional<int> lost_peer_;
  std::atomic<bool> has_rung_ = false;
  std::thread thread_;
};

// Asks until the answer is yes: eagerly at first, and then at most a millisecond apart.
void poll_until(const std::function<bool()>& is_done);

}  // namespace shardproof::detail
