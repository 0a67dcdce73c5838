#include "results/measurement.h"

#include <algorithm>
#include <array>

namespace harness {

const char* name(Floor floor) {
  static constexpr std::array kNames = {"none", "message", "write", "read"};
  return kNames[static_cast<size_t>(floor)];
}

double Measurement::bandwidth() const {
  return static_cast<double>(payload.bytes) / median(seconds);
}

int64_t Measurement::host_bytes_beyond_result() const {
  int64_t most = 0;
  for (size_t rank = 0; rank < extra_host_bytes.size(); ++rank) {
    most = std::max(most, extra_host_bytes[rank] - payload.result_bytes[rank]);
  }
  return most;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

double spread(const std::vector<double>& samples) {
  const auto [least, most] = std::ranges::minmax(samples);
  return (most - least) / median(samples);
}

int64_t highest(const std::vector<int64_t>& by_rank) {
  return by_rank.empty() ? 0 : std::ranges::max(by_rank);
}

}  // namespace harness
