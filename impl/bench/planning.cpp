// What one rank spends on planning alone, in a job of simulated ranks that each hold some rows of
// every tensor. docs/benchmarks.md has the figures.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <chrono>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "checkpoint/save_plan.h"
#include "checkpoint/saved_state.h"
#include "plan/copy_plan.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kSide = 4096;
constexpr int64_t kShapes = 16;  // The layers of a model repeat.
constexpr int64_t kMostShardsAtOnce = 1 << 20;

// The manifest of a rank that holds an equal share of the rows of each tensor.
Manifest manifest_of(int64_t rank, int64_t ranks, int64_t tensors) {
  Manifest manifest{TreeSpec::Dict()};
  for (int id = 0; id < tensors; ++id) {
    const Shape size = {kSide / ranks, kSide - id % kShapes};
    manifest.tensors.push_back({.dtype = dtype_named("bfloat16"),
                                .shape = {kSide, size[1]},
                                .sharded = true,
                                .shards = {{size, {{{{rank * size[0], 0}, size}, {0, 0}}}}}});
    manifest.tree.as<TreeSpec::Dict>().emplace_back("layers." + std::to_string(id) + ".weight",
                                                    TensorRef{id});
  }
  return manifest;
}

class Job {
 public:
  Job(int64_t ranks, int64_t tensors) : ranks_(ranks) {
    std::iota(ranks_.begin(), ranks_.end(), 0);
    for (const int rank : ranks_) manifests_.push_back(encode(manifest_of(rank, ranks, tensors)));
  }

  MergedState merged() {
    MergedState result = merge(manifests_, ranks_, std::nullopt, errors_);
    errors_.throw_if_any();
    return result;
  }

  // Returns the plan and the encoded index, which in a real save only the committing rank makes.
  std::pair<SavePlan, std::string> save_plan(const MergedState& merged) {
    SavePlan plan = plan_save(merged, false, errors_);
    errors_.throw_if_any();
    plan.index.files.resize(ranks_.size(), "data");
    std::vector<Location> locations;
    locations.reserve(plan.records.size());
    for (const Record& record : plan.records)
      locations.push_back({record.writer, 0, kSide * kSide * 2});
    set_locations(plan, locations);
    std::string index = encode(plan.index);
    return {std::move(plan), std::move(index)};
  }

 private:
  std::vector<int> ranks_;
  std::vector<std::string> manifests_;
  ErrorCollector errors_;
};

// Measures the time from its construction until `stop`, and the heap in use at that point. Call
// `stop` while the plan still exists.
class Meter {
 public:
  struct Cost {
    double seconds;
    double heap_bytes;
  };

  Cost stop() const {
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start_;
    const struct mallinfo2 heap = ::mallinfo2();
    return {taken.count(), static_cast<double>(heap.uordblks + heap.hblkhd)};
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// As in gather and consolidate.
Meter::Cost merging(int64_t ranks, int64_t tensors) {
  Job job(ranks, tensors);
  const Meter meter;
  const MergedState merged = job.merged();
  return meter.stop();
}

Meter::Cost saving(int64_t ranks, int64_t tensors) {
  Job job(ranks, tensors);
  const Meter meter;
  const MergedState merged = job.merged();
  const auto plan = job.save_plan(merged);
  return meter.stop();
}

Meter::Cost loading(int64_t ranks, int64_t tensors) {
  const std::string bytes = [&] {
    Job job(ranks, tensors);
    return job.save_plan(job.merged()).second;
  }();
  Manifest target = manifest_of(0, ranks, tensors);
  const Meter meter;
  ErrorCollector errors;
  const Index index = decode_index(bytes);
  const SavedState saved = saved_state(index, nullptr);
  const Match found = match(saved.manifest, target, {}, errors);
  for (const Pairing& pairing : found.tensors) check_stored(saved, pairing.source->id, errors);
  const CopyPlan plan = plan_copies(saved.manifest, target, found.tensors, errors);
  errors.throw_if_any();
  if (std::ssize(plan.copies) != tensors) throw std::logic_error("the plan is wrong");
  return meter.stop();
}

// Tensors are planned independently. So a job whose plan would not fit in a small machine is
// planned in slices, whose costs are added up.
void plan(benchmark::State& state, Meter::Cost (*operation)(int64_t, int64_t)) {
  const int64_t ranks = state.range(0);
  const int64_t tensors = state.range(1);
  const int64_t slices = (ranks * tensors + kMostShardsAtOnce - 1) / kMostShardsAtOnce;
  while (state.KeepRunning()) {
    Meter::Cost total{};
    for (int64_t slice = 0; slice < slices; ++slice) {
      const Meter::Cost cost = operation(ranks, (tensors + slice) / slices);
      total = {total.seconds + cost.seconds, total.heap_bytes + cost.heap_bytes};
    }
    state.SetIterationTime(total.seconds);
    state.counters["heap_bytes"] = total.heap_bytes;
    state.counters["slices"] = static_cast<double>(slices);
  }
}

const auto sizes = [](auto* benchmark) {
  benchmark->ArgNames({"ranks", "tensors"})->ArgsProduct({{4, 64, 512, 4096}, {10'000}});
  benchmark->Unit(benchmark::kSecond)->Iterations(1)->UseManualTime();
};

BENCHMARK_CAPTURE(plan, merge, merging)->Apply(sizes);
BENCHMARK_CAPTURE(plan, save, saving)->Apply(sizes);
BENCHMARK_CAPTURE(plan, load, loading)->Apply(sizes);

}  // namespace
}  // namespace shardproof::detail
