#include "bench/floors.h"

#include <fmt/format.h>

#include <algorithm>

#include "protocol/constants.h"
#include "results/summary.h"

namespace harness {
namespace {

constexpr int64_t kDeviceCopyBytes = 256 << 20;

// Returns the number of int64 elements that hold `bytes`, and at least one.
int64_t words(int64_t bytes) {
  return std::max<int64_t>((bytes + 7) / 8, 1);
}

// Returns a scenario that sends the payload as one message. It goes from the first rank to the
// last, because those two are the likeliest to be on different hosts.
std::string message_scenario(const Payload& payload, const Platform& platform) {
  return fmt::format(R"(
    ranks = {0}
    members = [0, {1}]
    state.raw.data = {{ tensor = [{2}], dtype = "int64", device = "{3}", differs = true }}
    step = [
      {{ op = "send", from = "raw", into = "raw", src = 0, dst = {1} }},
      {{ op = "mutate", state = "raw" }},
      {{ op = "send", from = "raw", into = "raw", src = 0, dst = {1}, measure = "message" }},
    ])",
                     payload.ranks, payload.ranks - 1, words(payload.bytes),
                     platform.backend == "nccl" ? "cuda" : "cpu");
}

// Returns a scenario in which the ranks write and then read equal shares of the payload.
std::string disk_scenario(const Payload& payload) {
  return fmt::format(R"toml(
    ranks = {}
    state.raw.data = {{ tensor = [{}], dtype = "int64", device = "cpu", layout = "shard(0)" }}
    step = [
      {{ op = "save", from = "raw", checkpoint = "raw", measure = "write" }},
      {{ op = "mutate", state = "raw" }},
      {{ op = "load", checkpoint = "raw", into = "raw", measure = "read" }},
    ])toml",
                     payload.members, words(payload.bytes));
}

// Returns a scenario that times copies to, from and within a GPU. The floor subject treats a save
// of a GPU tensor as a copy. The first save under each name allocates the destination, so only the
// second is timed.
std::string device_scenario() {
  return fmt::format(R"(
    ranks = 1
    state.raw.data = {{ tensor = [{}], dtype = "int64", device = "cuda", layout = "replicate" }}
    step = [
      {{ op = "save", from = "raw", checkpoint = "host" }},
      {{ op = "save", from = "raw", checkpoint = "host", measure = "device_to_host" }},
      {{ op = "save", from = "raw", checkpoint = "device" }},
      {{ op = "save", from = "raw", checkpoint = "device", measure = "device_to_device" }},
      {{ op = "mutate", state = "raw" }},
      {{ op = "load", checkpoint = "host", into = "raw", measure = "host_to_device" }},
      {{ op = "mutate", state = "raw" }},
      {{ op = "load", checkpoint = "device", into = "raw" }},
    ])",
                     words(kDeviceCopyBytes));
}

}  // namespace

Floors::Floors(CaseRunner& runner, const SubjectProgram& program, const RunnerOptions& options)
    : runner_(runner),
      subject_{"floor",
               {"env", std::string(kFloorsVariable) + "=1", "sh", "-c", R"(exec "$0")",
                program.command[0]}},
      options_(options) {}

std::map<std::string, double> Floors::run(const std::string& scenario) {
  const SelectedCase selected = built_in_case("floor", "timeout = 3600\n" + scenario,
                                              {options_.seed, options_.platform.device});
  const Case parsed = selected.file->scenario.make_case(0);
  const CaseResult result = runner_.run(selected, subject_);
  if (result.verdict == Verdict::skip) return {};
  if (result.verdict != Verdict::pass) {
    throw std::runtime_error("cannot measure a floor: " + message_of(result));
  }
  std::map<std::string, double> seconds;
  for (const Sample& sample : result.samples) {
    seconds[parsed.steps[sample.step - 1].measure] = sample.slowest();
  }
  return seconds;
}

std::vector<std::optional<double>> Floors::measure(const std::vector<Payload>& payloads) {
  std::map<std::string, std::map<std::string, double>> by_scenario;
  std::vector<std::optional<double>> samples;
  for (const Payload& payload : payloads) {
    std::optional<double>& sample = samples.emplace_back();
    if (payload.floor == Floor::none) continue;
    const auto [entry, is_new] = by_scenario.try_emplace(
        payload.floor == Floor::message ? message_scenario(payload, options_.platform)
                                        : disk_scenario(payload));
    if (is_new) entry->second = run(entry->first);
    if (!entry->second.empty()) sample = entry->second.at(name(payload.floor));
  }
  return samples;
}

std::map<std::string, double> Floors::device_copies() {
  std::map<std::string, double> rates = run(device_scenario());
  for (auto& [name, seconds] : rates) seconds = kDeviceCopyBytes / seconds;
  return rates;
}

}  // namespace harness
