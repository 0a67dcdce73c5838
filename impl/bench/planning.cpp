// What the busiest rank of a simulated job spends on planning a save and a load, and on writing the
// index. bench/replay.h explains the simulation, and docs/benchmarks.md has the figures.

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bench/meter.h"
#include "bench/replay.h"
#include "checkpoint/chunk_lookup.h"
#include "checkpoint/commit.h"
#include "checkpoint/index_stream.h"
#include "checkpoint/load_plan.h"
#include "checkpoint/save_rounds.h"
#include "plan/values.h"

namespace shardproof::detail {
namespace {

constexpr const char* kUsage =
    "usage: planning_benchmark mesh|irregular RANKS [TENSORS [SHAPES]]\n"
    "  mesh       each tensor is Shard(0) on a mesh of all ranks\n"
    "  irregular  uneven boxes on no mesh, each on two ranks, and a key of its own on every rank\n"
    "The defaults are 10000 tensors in 16 shapes. The index is written under $TMPDIR.\n";

constexpr int64_t kRecordOverhead = 400;  // About what a record's zip archive adds to its data.

class Workload {
 public:
  Workload(bool on_mesh, int ranks, int tensors, int shapes)
      : on_mesh_(on_mesh), ranks_(ranks), tensors_(tensors), shapes_(shapes) {
    TreeSpec::Dict tree;
    for (int id = 0; id < tensors; ++id) {
      tree.emplace_back("layers." + std::to_string(id) + ".weight", TensorRef{id});
    }
    if (!on_mesh) tree.emplace_back("", TensorRef{tensors});
    manifest_.tree = std::move(tree);
  }

  int ranks() const { return ranks_; }

  // The result lasts until the next call.
  Manifest& manifest_of(int rank) {
    std::vector<TensorSpec> specs;
    specs.reserve(shapes_);
    for (int shape = 0; shape < shapes_; ++shape) specs.push_back(spec_of(rank, 4096 + shape));
    manifest_.tensors = {};
    for (int64_t id = 0; id < tensors_; ++id) {
      manifest_.tensors.push_back(specs[id * shapes_ / tensors_]);
    }
    if (!on_mesh_) {
      manifest_.tensors.push_back(TensorSpec::plain(byte_dtype(), {16}));
      manifest_.tree.as<TreeSpec::Dict>().back().first = "loader." + std::to_string(rank);
    }
    return manifest_;
  }

 private:
  TensorSpec spec_of(int64_t rank, int64_t columns) const {
    TensorSpec spec{dtype_named("bfloat16"), {4 * ranks_, columns}, {}, true};
    int64_t begin = 4 * rank;
    int64_t end = begin + 4;
    if (on_mesh_) {
      spec.mesh = MeshShard{{{ranks_, 0, 1}}, static_cast<int>(rank)};
    } else {
      const auto start = [&](int64_t pair) { return std::min(8 * pair + pair % 3, spec.shape[0]); };
      begin = start(rank / 2);
      end = start(rank / 2 + 1);
    }
    const Shape size = {end - begin, columns};
    spec.shards = {{size, {{{{begin, 0}, size}, {0, 0}}}}};
    return spec;
  }

  bool on_mesh_;
  int ranks_;
  int tensors_;
  int shapes_;
  Manifest manifest_;
};

// There is no data, so equal boxes are given equal checksums.
uint32_t checksum_of(const Region& region) {
  return 0x9e3779b9U * static_cast<uint32_t>(region.tensor + volume(region.box.size));
}

std::vector<std::string> reports_of(const SavePlan& plan, int member) {
  std::vector<Location> locations;
  locations.reserve(plan.records.size());
  int64_t end = 0;
  for (const Record& record : plan.records) {
    const int element = plan.index.items[record.item].dtype->size;
    locations.push_back(
        {member, end, volume(record.payloads[0].box.size) * element + kRecordOverhead});
    end += locations.back().length;
  }
  return IndexStream(plan).reports(member, locations);
}

void print(const char* step, const Cost& cost, size_t received) {
  std::printf("%-12s %8.3f s CPU %8.3f s wall %8.1f MB heap %8.1f MB received\n", step,
              cost.cpu_seconds, cost.wall_seconds, static_cast<double>(cost.heap_bytes) / 1e6,
              static_cast<double>(received) / 1e6);
  std::fflush(stdout);
}

// The Recorder's side of each step calls the functions that the library's rounds call, for every
// member. What all members would compute alike, such as the merged state, it computes once.
class Simulation {
 public:
  Simulation(Workload workload, const std::filesystem::path& folder)
      : workload_(std::move(workload)),
        members_(workload_.ranks()),
        recorder_(members_),
        folder_(native_file_system(), folder) {}

  void run() {
    record_planning();
    const std::string first = new_save_name();
    save("save", "", first, planning_);
    save("save again", first, new_save_name(), {});
    write_index(first);
    load();
  }

 private:
  void record_planning() {
    planning_.push_back(recorder_.all_reduce(
        [&](int member) { return outline_of(workload_.manifest_of(member), member); },
        combine_outlines));
    const MergedState merged =
        merge(planning_[0].produced[0], Replay(members_, {}).ranks(), errors_);
    const std::vector<Rounds::Messages> assigned = record_division_by_key(merged);

    std::vector<Rounds::Messages> checksums(members_);
    std::vector<std::string> offers(members_);
    bool compares = false;
    for (int member = 0; member < members_; ++member) {
      const Manifest& manifest = workload_.manifest_of(member);
      const OwnLeaves own(merged, manifest, member);
      Tilings tilings;
      const SavePlan plan =
          plan_save(merged, own, tilings, read_assignment(assigned[member]), {}, errors_);
      offers[member] = Values(merged, own, manifest, {}).offer(plan.is_private_value);
      compares = plan.compares_replicas;
      if (compares)
        checksums[member] = checksums_for_owners(own, plan.compared, members_, checksum_of);
      reports_.push_back(reports_of(plan, member));
    }
    const Manifest& manifest = workload_.manifest_of(0);
    const OwnLeaves own(merged, manifest, 0);
    const Values values(merged, own, manifest, {});
    comparing_.push_back(
        recorder_.all_reduce([&](int member) { return offers[member]; },
                             [&](auto a, auto b) { return values.combine(a, b); }));
    if (compares) comparing_.push_back(recorder_.all_to_all(checksums));
    errors_.throw_if_any();
  }

  std::vector<Rounds::Messages> record_division_by_key(const MergedState& merged) {
    std::vector<Rounds::Messages> messages(members_);
    const std::vector<int> irregular = irregular_tensors(merged);
    if (irregular.empty()) return messages;
    for (int member = 0; member < members_; ++member) {
      const OwnLeaves own(merged, workload_.manifest_of(member), member);
      messages[member] = boxes_for_owners(own, irregular, members_);
    }
    planning_.push_back(recorder_.all_to_all(messages));
    for (int member = 0; member < members_; ++member) {
      std::vector<int> owned = irregular;
      std::erase_if(owned, [&](int id) { return owner_of(id, members_) != member; });
      Tilings tilings;
      tilings.add(merged, owned, messages[member], errors_);
      messages[member] = assign_boxes(merged, tilings, owned, {});
    }
    planning_.push_back(recorder_.all_to_all(messages));
    return messages;
  }

  // `reusable` is the id of the plan that the members have.
  void save(const char* step, const std::string& reusable, const std::string& name,
            std::deque<RecordedRound> rounds) {
    rounds.push_front(
        recorder_.all_reduce([&](int) { return reuse_vote(reusable, name); }, combine_votes));
    rounds.insert(rounds.end(), comparing_.begin(), comparing_.end());
    Replay replay(members_, std::move(rounds));
    const Manifest& manifest = workload_.manifest_of(0);
    const SavedByMember state{[&]() -> const Manifest& { return manifest; }, checksum_of};
    const Cost cost = measure([&] {
      agree_on_save(replay, {}, state, name, last_plan_);
      if (reports_of(last_plan_->plan, 0) != reports_[0])
        throw std::logic_error("the plans differ");
    });
    print(step, cost, replay.finish());
  }

  void write_index(const std::string& name) {
    Transaction transaction(folder_, name);
    transaction.begin();
    std::vector<std::string> files(members_);
    for (int member = 0; member < members_; ++member) files[member] = transaction.data_file(member);
    size_t received = 0;
    const auto fetch = [&](int window) {
      std::vector<std::string> reports(members_);
      for (int member = 0; member < members_; ++member) {
        received += (reports[member] = reports_[member][window]).size();
      }
      return reports;
    };
    const Cost cost = measure([&] {
      transaction.commit({}, [&](const IndexSink& sink) {
        IndexStream(last_plan_->plan).write(files, fetch, sink);
      });
    });
    print("write index", cost, received);
    std::printf("%-12s %8.1f MB\n", "index size",
                static_cast<double>(file_size(folder_ / ".metadata")) / 1e6);
    reports_ = {};
  }

  std::deque<RecordedRound> record_load() {
    const std::string index = current_index(folder_);
    std::deque<RecordedRound> rounds;
    rounds.push_back(recorder_.all_reduce([&](int member) { return member == 0 ? index : ""; },
                                          [](auto first, auto) { return std::string(first); }));
    const RawIndex raw = decode_raw_index(index);
    Catalog catalog;
    const ChunkTable table(raw.files[0].bytes, catalog);
    const SavedState saved = saved_state(std::move(catalog), nullptr);
    std::vector<Rounds::Messages> messages(members_);
    RecordedRound unmatched = recorder_.all_reduce(
        [&](int member) {
          Manifest& target = workload_.manifest_of(member);
          const Match found = match(saved.manifest, target, {}, errors_);
          if (table.has_lists())
            messages[member] = chunk_queries(saved, target, found.tensors, members_);
          return encode(found.unmatched);
        },
        unmatched_by_both);
    if (table.has_lists()) {
      rounds.push_back(recorder_.all_to_all(messages));
      const ByteRange file(
          std::shared_ptr<const InputFile>(folder_.files().open(folder_ / ".metadata")));
      for (Rounds::Messages& queries : messages) {
        queries = answer_queries(saved, queries, [&](int item) {
          return table.read_chunks(file, item, saved.manifest.tensors[item].shape);
        });
      }
      rounds.push_back(recorder_.all_to_all(messages));
    }
    rounds.push_back(std::move(unmatched));
    errors_.throw_if_any();
    return rounds;
  }

  void load() {
    Replay replay(members_, record_load());
    Manifest& target = workload_.manifest_of(0);
    std::optional<LoadPlan> plan;
    const Cost cost = measure([&] {
      plan.emplace(replay, share_index(replay, folder_), folder_,
                   LoadRequest{.describe = [&]() -> Manifest& { return target; }});
      plan->errors.throw_if_any();
    });
    if (plan->copies.copies.size() != target.tensors.size())
      throw std::logic_error("a copy is lost");
    print("load", cost, replay.finish());
  }

  Workload workload_;
  int members_;
  Recorder recorder_;
  Folder folder_;
  ErrorCollector errors_;
  std::deque<RecordedRound> planning_;   // The rounds that a save skips if it reuses its plan.
  std::deque<RecordedRound> comparing_;  // Those that follow in every save.
  std::vector<std::vector<std::string>> reports_;  // By member and window.
  std::shared_ptr<ReusablePlan> last_plan_;
};

// Returns nothing if the arguments are wrong.
std::optional<Workload> parse(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments.size() > 4) return std::nullopt;
  if (arguments[0] != "mesh" && arguments[0] != "irregular") return std::nullopt;
  int numbers[] = {0, 10'000, 16};
  for (size_t i = 1; i < arguments.size(); ++i) {
    const char* end = arguments[i].data() + arguments[i].size();
    const auto [stop, error] = std::from_chars(arguments[i].data(), end, numbers[i - 1]);
    if (error != std::errc() || stop != end || numbers[i - 1] < 1) return std::nullopt;
  }
  return Workload(arguments[0] == "mesh", numbers[0], numbers[1], numbers[2]);
}

}  // namespace
}  // namespace shardproof::detail

int main(int argc, char** argv) {
  namespace fs = std::filesystem;
  using namespace shardproof::detail;
  std::optional<Workload> workload = parse({argv + 1, argv + argc});
  if (!workload) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  const fs::path folder = fs::temp_directory_path() / ("shardproof-planning-" + new_save_name());
  int status = 0;
  try {
    Simulation(std::move(*workload), folder).run();
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "planning_benchmark: %s\n", exception.what());
    status = 1;
  }
  fs::remove_all(folder);
  return status;
}
