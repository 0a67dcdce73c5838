#include "transport/deadline.h"

#include <algorithm>
#include <future>
#include <utility>

namespace shardproof::detail {
namespace {

using namespace std::chrono_literals;

// Longer timeouts would overflow a clock's nanoseconds.
constexpr std::chrono::milliseconds kForever = std::chrono::years(100);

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

Alarm::Alarm(std::function<void()> action)
    : action_(std::move(action)), thread_([this] { watch(); }) {}

Alarm::~Alarm() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void Alarm::set(std::chrono::milliseconds from_now) {
  const std::scoped_lock lock(mutex_);
  deadline_ = Clock::now() + std::min(from_now, kForever);
  if (deadline_ < next_look_) changed_.notify_one();
}

void Alarm::clear() {
  const std::scoped_lock lock(mutex_);
  deadline_ = Clock::time_point::max();
}

void Alarm::watch() {
  std::unique_lock lock(mutex_);
  while (!stopping_ && Clock::now() < deadline_) {
    next_look_ = std::min(deadline_, Clock::now() + 1min);
    changed_.wait_until(lock, next_look_);
  }
  if (stopping_) return;
  has_rung_ = true;
  action_();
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
