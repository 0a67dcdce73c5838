// The stand-in's streams. They are as late as a GPU may be: nothing runs until the host asks for
// it, and then only what that depends on. So a missing wait always shows. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

namespace doubles {

using StreamId = int64_t;  // Unique among all the GPUs.

// For each stream, a number of its first operations.
using Progress = std::map<StreamId, int64_t>;

// What an event records.
struct Mark {
  StreamId stream = 0;
  int64_t count = 0;
  Progress implied;  // All that is over once the mark is reached, itself included.
};

// Streams 0 to kMostGpus - 1 are the GPUs' default ones.
constexpr int kMostGpus = 16;
StreamId new_stream();

// Per thread, as in CUDA.
int& current_gpu();
StreamId& current_stream(int gpu);

// `step` is called until it returns true. The result marks the stream after it.
Mark enqueue(StreamId stream, std::function<bool()> step);

Mark mark_of(StreamId stream);

// Makes what `stream` queues from now on wait for the mark.
void block_on(StreamId stream, const Mark& mark);

// Whether the mark had been reached. If not, runs what can be run towards it.
bool query(const Mark& mark);

void synchronize(const Mark& mark);
void synchronize_all();

// Without running anything.
bool has_run(StreamId stream, int64_t count);

}  // namespace doubles
