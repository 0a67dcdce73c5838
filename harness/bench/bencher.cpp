#include "bench/bencher.h"

#include <fmt/format.h>

#include <algorithm>

#include "bench/payload.h"
#include "output/summary.h"

namespace harness {
namespace {

// One subject's repetitions.
struct Series {
  SubjectProgram subject;
  CaseResult last;
  std::vector<Measurement> measurements;  // For the payloads that it has got to, in order.

  bool has_failed() const { return last.verdict != Verdict::pass && last.verdict != Verdict::skip; }
};

void raise_to(std::vector<int64_t>& peaks, const Sample& sample, int64_t Cost::* field) {
  peaks.resize(sample.costs.size());
  for (size_t rank = 0; rank < peaks.size(); ++rank) {
    peaks[rank] = std::max(peaks[rank], sample.costs[rank].*field);
  }
}

void add_samples(const std::vector<Payload>& payloads, bool cold_cache, Series& series) {
  const CaseResult& result = series.last;
  for (size_t i = 0; i < result.samples.size(); ++i) {
    const Sample& sample = result.samples[i];
    if (i == series.measurements.size()) {
      series.measurements.push_back({.payload = payloads[i],
                                     .subject = sample.subject,
                                     .shared_gpu = result.gpu.shared,
                                     .stand_in = result.gpu.stand_in});
    }
    Measurement& measurement = series.measurements[i];
    if (payloads[i].floor == Floor::read) measurement.cache = cold_cache ? "cold" : "warm";
    measurement.seconds.push_back(sample.slowest());
    raise_to(measurement.extra_host_bytes, sample, &Cost::extra_host_bytes);
    if (result.gpu.name.empty()) continue;
    raise_to(measurement.extra_device_bytes, sample, &Cost::extra_device_bytes);
    raise_to(measurement.extra_reserved_device_bytes, sample, &Cost::extra_reserved_device_bytes);
  }
}

// A save is right only if it loads, which a subject that skips has not shown.
void drop_unproven(Series& series) {
  if (series.has_failed()) series.measurements.clear();
  if (series.last.verdict != Verdict::skip) return;
  std::erase_if(series.measurements, [](const Measurement& each) {
    return each.payload.op == "save" || each.payload.op == "wait";
  });
}

}  // namespace

CaseResult Bencher::run(const SelectedCase& selected) {
  const auto start = Clock::now();
  const std::vector<Payload> payloads =
      payloads_of(selected.file->scenario.make_case(selected.index),
                  {runner_options_.seed, runner_options_.platform.device}, selected.outline);
  std::vector<Series> all = {{runner_options_.subject}};
  if (options_.against) all.push_back({*options_.against});
  const Series& tested = all[0];

  std::map<int, std::vector<double>> floor_seconds;  // By step.
  for (int repetition = 1; repetition <= options_.repetitions; ++repetition) {
    const auto announce = [&](const std::string& subject) {
      options_.progress(fmt::format("{} on {}, repetition {} of {}", selected.name, subject,
                                    repetition, options_.repetitions));
    };
    for (Series& series : all) {
      if (tested.has_failed() || series.has_failed()) continue;
      announce(series.subject.name);
      series.last = runner_.run(selected, series.subject);
      add_samples(payloads, runner_options_.cold_cache, series);
    }
    if (tested.has_failed() || tested.measurements.empty()) break;

    announce("the floors");
    // Only a stand-in's own program has that device.
    Floors floors(runner_,
                  tested.last.gpu.stand_in ? tested.subject : find_subject("reference", {}, ""),
                  runner_options_);
    const auto samples = floors.measure(payloads);
    for (size_t i = 0; i < payloads.size(); ++i) {
      if (const auto& sample = samples[i]) floor_seconds[payloads[i].step].push_back(*sample);
    }
    if (!tested.last.gpu.name.empty() && device_copies_.empty()) {
      device_copies_ = floors.device_copies();
    }
  }

  CaseResult result = tested.last;
  for (Series& series : all) {
    drop_unproven(series);
    for (Measurement& measurement : series.measurements) {
      measurement.floor_seconds = floor_seconds[measurement.payload.step];
      if (!tested.has_failed()) result.measurements.push_back(std::move(measurement));
    }
  }
  if (all.size() > 1 && !tested.has_failed()) {
    result.against = {all[1].subject.name, all[1].last.versions, all[1].last.verdict,
                      message_of(all[1].last)};
  }
  result.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

}  // namespace harness
