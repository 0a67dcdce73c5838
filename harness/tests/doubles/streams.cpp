#include "tests/doubles/streams.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

namespace doubles {
namespace {

struct Queue {
  std::deque<std::function<bool()>> waiting;
  int64_t done = 0;
  Progress implied;  // What is complete once the last queued operation has run.
};

// All the streams. The mutex is recursive, because an operation on one stream may run those of
// another. The instance is never destroyed, because a thread may still use it after main returns.
struct Streams {
  std::recursive_mutex mutex;
  std::map<StreamId, Queue> queues;
};

Streams& streams() {
  static auto* instance = new Streams;
  return *instance;
}

// Runs `stream` until its first `count` operations are done. Returns false if one cannot finish
// yet.
bool advance(StreamId stream, int64_t count) {
  const std::scoped_lock lock(streams().mutex);
  Queue& queue = streams().queues[stream];
  while (queue.done < count) {
    if (!queue.waiting.front()()) return false;
    const auto finished = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    ++queue.done;
  }
  return true;
}

}  // namespace

StreamId new_stream() {
  static std::atomic<StreamId> next = kMaxGpus;
  return next++;
}

int& current_gpu() {
  thread_local int gpu = 0;
  return gpu;
}

StreamId& current_stream(int gpu) {
  thread_local auto current = [] {
    std::array<StreamId, kMaxGpus> defaults{};
    std::iota(defaults.begin(), defaults.end(), 0);
    return defaults;
  }();
  return current.at(gpu);
}

Mark enqueue(StreamId stream, std::function<bool()> step) {
  const std::scoped_lock lock(streams().mutex);
  Queue& queue = streams().queues[stream];
  queue.waiting.push_back(std::move(step));
  ++queue.implied[stream];
  return mark_of(stream);
}

Mark mark_of(StreamId stream) {
  const std::scoped_lock lock(streams().mutex);
  Progress& implied = streams().queues[stream].implied;
  const int64_t count = implied[stream];
  return {stream, count, implied};
}

void block_on(StreamId stream, const Mark& mark) {
  const std::scoped_lock lock(streams().mutex);
  enqueue(stream, [other = mark.stream, count = mark.count] { return advance(other, count); });
  Progress& implied = streams().queues[stream].implied;
  for (const auto& [other, count] : mark.implied) implied[other] = std::max(implied[other], count);
}

bool has_run(StreamId stream, int64_t count) {
  const std::scoped_lock lock(streams().mutex);
  return streams().queues[stream].done >= count;
}

bool query(const Mark& mark) {
  if (has_run(mark.stream, mark.count)) return true;
  advance(mark.stream, mark.count);
  return false;
}

void synchronize(const Mark& mark) {
  while (!advance(mark.stream, mark.count)) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

void synchronize_all() {
  std::vector<Mark> marks;
  {
    const std::scoped_lock lock(streams().mutex);
    for (const auto& entry : streams().queues) marks.push_back(mark_of(entry.first));
  }
  for (const Mark& mark : marks) synchronize(mark);
}

}  // namespace doubles
