// Writes the measurements in Google Benchmark's JSON format.
//
// Google Benchmark chooses iteration counts separately in each process, so it cannot run in the
// ranks. Instead it runs once, here, and replays the recorded samples as manual times. It adds the
// statistics and the description of the machine.
#include <benchmark/benchmark.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "results/results_files.h"
#include "values/text.h"

namespace harness {
namespace {

void replay(benchmark::State& state, const Measurement& measurement, double seconds) {
  while (state.KeepRunning()) state.SetIterationTime(seconds);
  const auto count = [&](const char* name, auto value) {
    state.counters[name] = static_cast<double>(value);
  };
  const Payload& payload = measurement.payload;
  state.SetBytesProcessed(payload.bytes);
  count("ranks", payload.members);
  if (!measurement.extra_host_bytes.empty()) {
    count("extra_host_bytes", highest(measurement.extra_host_bytes));
  }
  if (!measurement.extra_device_bytes.empty()) {
    count("extra_device_bytes", highest(measurement.extra_device_bytes));
  }
  if (payload.bus_factor) {
    count("bus_bytes_per_second",
          *payload.bus_factor * static_cast<double>(payload.bytes) / seconds);
  }
  if (!measurement.floor_seconds.empty()) count("floor_seconds", median(measurement.floor_seconds));
  std::vector<std::string> remarks;
  if (!measurement.cache.empty()) remarks.push_back(measurement.cache + " cache");
  if (measurement.stand_in || measurement.shared_gpu) {
    remarks.emplace_back(measurement.stand_in ? "stand-in device" : "shared GPU");
  }
  state.SetLabel(fmt::to_string(fmt::join(remarks, ", ")));
}

}  // namespace

std::string results_benchmark(const RunSummary& run) {
  std::string program = "shardproof";
  std::array arguments = {program.data()};
  int count = 1;
  benchmark::Initialize(&count, arguments.data());
  benchmark::AddCustomContext("backend", run.backend);
  benchmark::AddCustomContext("device", run.device);
  bool any = false;
  for (const CaseResult& result : run.cases) {
    for (const Measurement& measurement : result.measurements) {
      any = true;
      std::string name = result.name + "/" + measurement.payload.name + "/" + measurement.subject;
      name = printable(name);
      // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library's registry owns it.
      benchmark::RegisterBenchmark(
          name.c_str(),  // Google Benchmark 1.7 takes no std::string.
          [&measurement, next = size_t{0}](benchmark::State& state) mutable {
            replay(state, measurement, measurement.seconds.at(next++));
          })
          ->Iterations(1)
          ->Repetitions(static_cast<int>(measurement.seconds.size()))
          ->UseManualTime()
          ->Unit(benchmark::kMillisecond);
    }
  }
  std::ostringstream json;
  benchmark::JSONReporter reporter;
  reporter.SetOutputStream(&json);
  if (any) {
    benchmark::RunSpecifiedBenchmarks(&reporter, "all");
  } else {
    reporter.ReportContext({});
    reporter.Finalize();
  }
  benchmark::Shutdown();
  return json.str();
}

}  // namespace harness
