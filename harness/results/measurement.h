// The time and memory that `bench` measures for one step on one subject.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace harness {

// The kind of raw transfer that a step is compared with: the least that the hardware must do to
// move the step's bytes.
enum class Floor { none, message, write, read };
const char* name(Floor floor);

// The data that a measured step moves, according to the model.
struct Payload {
  std::string name;  // The value of the step's `measure` key.
  int step = 0;
  std::string op;
  int ranks = 0;    // The number of ranks in the case.
  int members = 0;  // The number of ranks that take part in the step.
  int64_t bytes = 0;

  // The ratio of bus bandwidth to algorithm bandwidth, as nccl-tests defines them. It is unset if
  // the step does not use the network.
  std::optional<double> bus_factor;

  // For each rank, the new host memory that the step's result itself needs.
  std::vector<int64_t> result_bytes;

  Floor floor = Floor::none;
};

// All the repetitions of one step on one subject.
struct Measurement {
  Payload payload;
  std::string subject;
  std::vector<double> seconds;        // The slowest rank's time in each repetition.
  std::vector<double> floor_seconds;  // The samples of the floor; empty if there are none.

  // For each rank, how far its memory rose during the step, at most, over all repetitions.
  // `extra_host_bytes` is empty if the system cannot measure it, and the other two are empty if
  // there is no GPU.
  std::vector<int64_t> extra_host_bytes;
  std::vector<int64_t> extra_device_bytes;
  std::vector<int64_t> extra_reserved_device_bytes;

  std::string cache;        // "warm" or "cold" for a load; otherwise empty.
  bool shared_gpu = false;  // Whether some ranks shared a GPU.
  bool stand_in = false;    // Whether the GPU was a test's stand-in.

  // Returns the payload's size divided by the median time, in bytes a second.
  double bandwidth() const;

  // Returns the most host memory that any rank used beyond what its result needs.
  int64_t host_bytes_beyond_result() const;
};

// `samples` must not be empty.
double median(std::vector<double> samples);

// Returns the range of the samples as a fraction of their median. `samples` must not be empty.
double spread(const std::vector<double>& samples);

// Returns the largest value, or 0 if there is none.
int64_t highest(const std::vector<int64_t>& by_rank);

}  // namespace harness
