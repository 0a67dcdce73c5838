#include "transport/deadline.h"

#include <algorithm>
#include <future>
#include <utility>

namespace shardproof::detail {
namespace {

using namespace std::chrono_literals;

// Longer timeouts would overflow a clock's nanoseconds.
constexpr std::chrono::milliseconds kForever = std::chrono::years(100);

constexpr std::chrono::milliseconds kCheckInterval = 200ms;

}  // namespace

bool finishes_within(std::chrono::milliseconds timeout, std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  std::future<void> outcome = task.get_future();
  std::thread thread(std::move(task));
  if (outcome.wait_for(std::min(timeout, kForever)) != std::future_status::ready) {
    thread.detach();
    return false;
  }
  thread.join();
  outcome.get();
  return true;
}

Watchdog::Watchdog(std::function<void()> action, std::function<bool(int)> is_gone)
    : action_(std::move(action)), is_gone_(std::move(is_gone)), thread_([this] { watch(); }) {}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void Watchdog::arm(std::chrono::milliseconds timeout, std::vector<int> peers) {
  const std::scoped_lock lock(mutex_);
  wait_ = {Clock::now() + std::min(timeout, kForever), std::move(peers)};
}

void Watchdog::disarm() {
  const std::scoped_lock lock(mutex_);
  wait_ = {};
}

// A peer that has exited cleanly may have a last message on its way. So the watchdog fires only at
// the check after the one that found the peer gone.
void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  while (!stop_.wait_for(lock, kCheckInterval, [&] { return stopping_; })) {
    if (wait_.gone || Clock::now() >= wait_.deadline) {
      lost_peer_ = wait_.gone;
      has_fired_ = true;
      return action_();
    }
    if (wait_.checks++ == 0) continue;
    const auto gone = std::ranges::find_if(wait_.peers, is_gone_);
    if (gone != wait_.peers.end()) wait_.gone = *gone;
  }
}

void poll_until(const std::function<bool()>& is_done) {
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited < 1ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 16, 1ms));
    }
  }
}

}  // namespace shardproof::detail
