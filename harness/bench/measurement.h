// What `bench` finds out about one step on one subject.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace harness {

// The least that the hardware must do to move a step's bytes.
enum class Floor { none, message, write, read };
const char* name(Floor floor);

// What the model says that a measured step moves.
struct Payload {
  std::string name;  // The step's `measure`.
  int step = 0;
  std::string op;
  int ranks = 0;    // Of the case,
  int members = 0;  // and those that take part.
  int64_t bytes = 0;
  std::optional<double> bus_factor;   // As nccl-tests defines it. Unset without a network.
  std::vector<int64_t> result_bytes;  // By rank: the host memory that the result itself needs.
  Floor floor = Floor::none;
};

struct Measurement {
  Payload payload;
  std::string subject;
  std::vector<double> seconds;  // For each repetition, the slowest rank's.
  std::vector<double> floor_seconds;

  // By rank: the highest of any repetition. The first is empty where the system cannot measure it,
  // and the others without a GPU.
  std::vector<int64_t> extra_host_bytes;
  std::vector<int64_t> extra_device_bytes;
  std::vector<int64_t> extra_reserved_device_bytes;

  std::string cache;  // For a load: "warm" or "cold".
  bool shared_gpu = false;
  bool stand_in = false;

  double bandwidth() const;  // Bytes a second.
  int64_t host_bytes_beyond_result() const;
};

// Of at least one sample.
double median(std::vector<double> samples);
double spread(const std::vector<double>& samples);  // Their range, as a share of the median.

int64_t highest(const std::vector<int64_t>& by_rank);  // 0 if there is none.

}  // namespace harness
