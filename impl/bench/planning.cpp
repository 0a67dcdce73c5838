// What one rank spends on planning alone, in a job of simulated ranks that each hold some rows of
// every tensor. docs/benchmarks.md has the figures.
#include <benchmark/benchmark.h>
#include <malloc.h>

#include <numeric>

#include "format/save_plan.h"
#include "format/saved_state.h"
#include "state/fill_plan.h"

namespace shardproof::detail {
namespace {

constexpr int64_t kSide = 4096;

// The rank's rows of each tensor.
Manifest manifest_of(int64_t rank, int64_t ranks, int64_t tensors) {
  const Shape size = {kSide / ranks, kSide};
  const TensorSpec spec{.dtype = dtype_named("bfloat16"),
                        .shape = {kSide, kSide},
                        .sharded = true,
                        .shards = {{size, {{{{rank * size[0], 0}, size}, {0, 0}}}}}};
  Outline::Dict tree;
  for (int id = 0; id < tensors; ++id) {
    tree.emplace_back("layers." + std::to_string(id) + ".weight", TensorRef{id});
  }
  return {std::move(tree), std::vector(tensors, spec)};
}

class Job {
 public:
  explicit Job(const benchmark::State& state) : ranks_(state.range(0)) {
    std::iota(ranks_.begin(), ranks_.end(), 0);
    for (const int rank : ranks_) {
      manifests_.push_back(encode(manifest_of(rank, state.range(0), state.range(1))));
    }
  }

  Union merged() {
    Union result = merge(decode_manifests(manifests_), ranks_, std::nullopt, findings_);
    findings_.raise();
    return result;
  }

  // With the encoded index, which only the leader makes.
  std::pair<SavePlan, std::string> save_plan(const Union& merged) {
    SavePlan plan = plan_save(merged, false, findings_);
    findings_.raise();
    plan.index.files.resize(ranks_.size(), "data");
    std::vector<Location> locations;
    locations.reserve(plan.records.size());
    for (const Record& record : plan.records) locations.push_back({record.writer, 0, 1});
    set_locations(plan, locations);
    std::string index = encode(plan.index);
    return {std::move(plan), std::move(index)};
  }

 private:
  std::vector<int> ranks_;
  std::vector<std::string> manifests_;
  Findings findings_;
};

// Call while the plan exists.
void note_cost(benchmark::State& state) {
  state.PauseTiming();
  const struct mallinfo2 heap = ::mallinfo2();
  state.counters["heap_bytes"] = static_cast<double>(heap.uordblks + heap.hblkhd);
  state.SetComplexityN(state.range(0));
  state.ResumeTiming();
}

// As in gather and consolidate.
void merge_manifests(benchmark::State& state) {
  Job job(state);
  while (state.KeepRunning()) {
    const Union merged = job.merged();
    note_cost(state);
  }
}

void save(benchmark::State& state) {
  Job job(state);
  while (state.KeepRunning()) {
    const Union merged = job.merged();
    const auto plan = job.save_plan(merged);
    note_cost(state);
  }
}

void load(benchmark::State& state) {
  const std::string bytes = [&] {
    Job job(state);
    return job.save_plan(job.merged()).second;
  }();
  Manifest target = manifest_of(0, state.range(0), state.range(1));
  while (state.KeepRunning()) {
    Findings findings;
    const Index index = decode_index(bytes);
    const SavedState saved = saved_state(index, nullptr);
    const Match found = match(saved.manifest, target, {}, findings);
    for (const Pairing& pairing : found.tensors) check_stored(saved, pairing.source->id, findings);
    const FillPlan plan = plan_fill(saved.manifest, target, found.tensors, findings);
    findings.raise();
    if (std::ssize(plan.copies) != state.range(1)) state.SkipWithError("the plan is wrong");
    note_cost(state);
  }
}

void sizes(auto* benchmark) {
  benchmark->ArgNames({"ranks", "tensors"})->Unit(benchmark::kMillisecond)->Iterations(1);
  benchmark->ArgsProduct({{16, 64, 256, 1024, 4096}, {1'000, 10'000}});
}

BENCHMARK(merge_manifests)->Apply([](auto* benchmark) { sizes(benchmark); });
BENCHMARK(save)->Apply([](auto* benchmark) { sizes(benchmark); });
BENCHMARK(load)->Apply([](auto* benchmark) { sizes(benchmark); });

}  // namespace
}  // namespace shardproof::detail
