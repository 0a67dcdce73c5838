// The streams of the stand-in device, a simulated GPU. They run work as late as a real GPU may:
// nothing runs until the host waits for it or queries it, and then only that work and what it
// depends on. So a missing wait always shows. All functions are thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

namespace doubles {

using StreamId = int64_t;  // Unique across all the GPUs.

// For each stream, a count of its operations, from the first onward.
using Progress = std::map<StreamId, int64_t>;

// A point in a stream, as a CUDA event records it. It is reached once the stream's first `count`
// operations have run.
struct Mark {
  StreamId stream = 0;
  int64_t count = 0;
  Progress implied;  // All the work that is complete by then, on this stream and on others.
};

// The limit on the number of GPUs. Streams 0 to kMaxGpus - 1 are the GPUs' default streams.
constexpr int kMaxGpus = 16;

// Returns the id of a stream that has not been used before.
StreamId new_stream();

// The current GPU, and the current stream of each GPU. As in CUDA, each thread has its own.
int& current_gpu();
StreamId& current_stream(int gpu);

// Queues an operation, and returns the mark just after it. When its turn comes, `step` is called
// repeatedly until it returns true.
Mark enqueue(StreamId stream, std::function<bool()> step);

// Returns the mark after everything that is queued on `stream` now.
Mark mark_of(StreamId stream);

// Makes work that is queued on `stream` from now on wait until `mark` is reached.
void block_on(StreamId stream, const Mark& mark);

// Returns whether `mark` had already been reached. If not, runs as much of the work before it as
// can run, so that polling makes progress.
bool query(const Mark& mark);

// These run queued work and block until `mark` is reached, or until every stream has run all that
// it has queued now.
void synchronize(const Mark& mark);
void synchronize_all();

// Returns whether the first `count` operations of `stream` have run. Unlike `query`, it runs
// nothing.
bool has_run(StreamId stream, int64_t count);

}  // namespace doubles
