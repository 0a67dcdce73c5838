#include "bench/benchmark_runner.h"

#include <fmt/format.h>

#include "bench/payload.h"
#include "bench/series.h"

namespace harness {
namespace {

using FloorSamples = std::map<int, std::vector<double>>;  // Seconds, by step number.

// Combines the repetitions so far into one result. `all[0]` is the series of the tested subject,
// and `all[1]`, if present, that of the subject it is compared with.
CaseResult result_of(const std::vector<Series>& all, FloorSamples floors, Clock::time_point start) {
  CaseResult result = all[0].last();
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  if (all[0].has_failed()) return result;
  for (const Series& series : all) {
    for (Measurement& measurement : series.measurements()) {
      measurement.floor_seconds = floors[measurement.payload.step];
      result.measurements.push_back(std::move(measurement));
    }
  }
  if (all.size() > 1) result.against = all[1].summary();
  return result;
}

}  // namespace

CaseResult BenchmarkRunner::run(const SelectedCase& selected) {
  const auto start = Clock::now();
  const std::vector<Payload> payloads =
      payloads_of(selected.file->scenario.make_case(selected.index),
                  {runner_options_.seed, runner_options_.platform.device}, selected.analysis);
  std::vector<Series> all;
  all.emplace_back(runner_options_.subject, selected, payloads, false);
  if (options_.against) all.emplace_back(*options_.against, selected, payloads, true);
  const Series& tested = all[0];

  FloorSamples floor_seconds;
  for (int repetition = 1; repetition <= options_.repetitions; ++repetition) {
    if (repetition > 1) options_.so_far(selected, result_of(all, floor_seconds, start));
    const auto announce = [&](const std::string& subject) {
      options_.progress(fmt::format("{} on {}, repetition {} of {}", selected.name, subject,
                                    repetition, options_.repetitions));
    };
    for (Series& series : all) {
      if (tested.has_failed() || series.has_failed()) continue;
      announce(series.subject().name);
      series.repeat(runner_, runner_options_.cold_cache);
    }
    if (tested.measurements().empty()) break;

    announce("the floors");
    // The floors normally run in the reference's program. A stand-in device exists only in the
    // program that installs it, so in that case they run in the tested subject's.
    Floors floors(runner_,
                  tested.last().gpu.stand_in ? tested.subject() : find_subject("reference", {}, ""),
                  runner_options_);
    const auto samples = floors.measure(payloads);
    for (size_t i = 0; i < payloads.size(); ++i) {
      if (const auto& sample = samples[i]) floor_seconds[payloads[i].step].push_back(*sample);
    }
    if (!tested.last().gpu.name.empty() && !std::exchange(has_copy_floors_, true)) {
      options_.copy_floors(floors.device_copies());
    }
  }
  return result_of(all, floor_seconds, start);
}

}  // namespace harness
