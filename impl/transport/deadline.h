// Puts deadlines on calls that have none of their own, such as NCCL's.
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

// Watches the owner's waits for peers from a thread of its own. If a wait passes its deadline, or
// one of those peers is gone, it fires: it runs an action on that thread, and then stops for good.
class Watchdog {
 public:
  // `is_gone` is called on the watchdog's thread, and only once a wait has lasted for a while.
  Watchdog(std::function<void()> action, std::function<bool(int peer)> is_gone);
  Watchdog(const Watchdog&) = delete;
  ~Watchdog();

  // `arm` starts watching a wait for those peers. Both calls end the watch on the previous wait. If
  // the action is running, they block until it is over.
  void arm(std::chrono::milliseconds timeout, std::vector<int> peers);
  void disarm();

  // True from just before the action starts.
  bool has_fired() const { return has_fired_; }

  // Call this only once it has fired. Returns the peer that was gone, or nothing if it fired for
  // the deadline.
  std::optional<int> lost_peer() const { return lost_peer_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Wait {
    Clock::time_point deadline = Clock::time_point::max();
    std::vector<int> peers;
    int checks = 0;
    std::optional<int> gone;  // The peer that the last check found gone.
  };

  void watch();

  std::function<void()> action_;
  std::function<bool(int)> is_gone_;
  std::mutex mutex_;
  std::condition_variable stop_;
  Wait wait_;
  bool stopping_ = false;
  std::optional<int> lost_peer_;
  std::atomic<bool> has_fired_ = false;
  std::thread thread_;
};

// Calls `is_done` until it returns true: without sleeping at first, and then at most a millisecond
// apart.
void poll_until(const std::function<bool()>& is_done);

}  // namespace shardproof::detail
