// What a power cut or a failed call at any point of a save leaves behind.
#include <array>
#include <atomic>
#include <mutex>
#include <set>

#include "ops/checkpoint.h"
#include "tests/sample_state.h"
#include "tests/simulated_disk.h"

namespace shardproof {
namespace {

using Call = SimulatedDisk::Call;
using Image = SimulatedDisk::Image;

constexpr int kNew = 2;
const Image kForeign = {{"/run/notes.txt", "mine"},
                        {"/run/__7_cafe.distcp", "mine"},
                        {"/run/.metadata.bak", "mine"},
                        {"/run/export.0123456789abcdef.tmp", "mine"}};

// Returns a string that is equal for equal saved states. Throws if the checkpoint is damaged.
std::string fingerprint(const Image& image, const Group& group) {
  SimulatedDisk disk(image);
  SimulatedDisk copy;
  try {
    detail::save_to(detail::load_from(nullptr, {disk, "/run"}, group, {}), {copy, "/"}, group, {});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::not_found) return "no checkpoint";
    throw;
  }
  return copy.image().rbegin()->second;  // The records, without the name of the save.
}

// The parameters are the old checkpoint, under data/, and whether the save is asynchronous.
class Overwrite : public testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  Overwrite()
      : old(SimulatedDisk::image_of(SHARDPROOF_TESTS_DIR "/data/" + std::get<0>(GetParam()),
                                    "/run")) {
    old.insert(kForeign.begin(), kForeign.end());
  }

  // Returns each rank's outcome.
  static std::array<std::string, 2> save_over(SimulatedDisk& disk) {
    std::array<std::string, 2> outcomes;
    on_ranks({0, 1}, [&](Group& group) {
      outcomes[group.rank()] = outcome_of([&] {
        const State state = sample_state(group, kNew);
        if (!std::get<1>(GetParam())) return detail::save_to(state, {disk, "/run"}, group, {});
        detail::save_async_to(state, {disk, "/run"}, group, {})->wait();
      });
    });
    return outcomes;
  }

  // For each image, 'o' if it holds the old checkpoint and 'n' if the new one.
  std::string classify(const std::vector<Image>& images) const {
    std::string classes;
    on_ranks({0}, [&](Group& group) {
      const std::string before = fingerprint(old, group);
      for (const Image& image : images) {
        EXPECT_TRUE(std::ranges::includes(image, kForeign));
        const bool is_old = fingerprint(image, group) == before;
        classes += is_old ? 'o' : 'n';
        if (is_old) continue;
        SimulatedDisk disk(image);
        expect_sample(detail::load_from(nullptr, {disk, "/run"}, group, {}), kNew);
      }
    });
    return classes;
  }

  Image old;
};
INSTANTIATE_TEST_SUITE_P(
    Of, Overwrite,
    testing::Combine(testing::Values("format-1", "torch-2.14.1/uneven/checkpoint",
                                     "torch-2.14.1/per_rank_metadata/checkpoint",
                                     "torch-2.14.1/hf_single/checkpoint", "nothing"),
                     testing::Bool()));

TEST_P(Overwrite, APowerCutAtAnyCallLeavesTheOldOneOrTheNewOne) {
  SimulatedDisk disk(old);
  std::mutex mutex;
  std::set<Image> images;
  disk.before = [&](const Call&) {
    const std::lock_guard lock(mutex);
    for (Image& image : disk.images_after_power_cut()) images.insert(std::move(image));
    images.insert(disk.image());  // What a kill leaves.
  };
  EXPECT_EQ(save_over(disk)[0], "no error");
  const std::string during = classify({images.begin(), images.end()});
  EXPECT_GE(std::ranges::count(during, 'o'), 8) << during;
  EXPECT_GE(std::ranges::count(during, 'n'), 1) << during;
  const std::string after = classify(disk.images_after_power_cut());
  EXPECT_EQ(after.find_first_not_of('n'), std::string::npos) << after;
}

TEST_P(Overwrite, AFailureOfAnyCallIsIoOnEveryRankAndLeavesNoFiles) {
  std::vector<Image> images;
  for (int nth = 1;; ++nth) {
    SimulatedDisk disk(old);
    std::atomic<int> calls = 0;
    disk.before = [&](const Call& call) {
      if (call.name == "read" || call.name == "remove") return;  // Only tidying up needs these.
      if (++calls == nth) throw Error(ErrorKind::io, "the disk is full");
    };
    const auto outcomes = save_over(disk);
    EXPECT_EQ(outcomes[0], outcomes[1]);
    if (calls < nth) break;
    EXPECT_TRUE(outcomes[0].starts_with("io: ") && outcomes[0].ends_with("full")) << outcomes[0];
    images.push_back(disk.image());
  }
  // Only the folder's last sync comes after the rename.
  ASSERT_GE(images.size(), 13U);
  EXPECT_EQ(classify({images.back()}), "n");
  images.pop_back();
  for (const Image& image : images) EXPECT_TRUE(image == old);
}

TEST_P(Overwrite, RemovesWhatEarlierSavesLeftAndNothingElse) {
  Image expected = kForeign;
  for (const auto& entry : old) {
    if (entry.first.find("safetensors") != std::string::npos) expected.insert(entry);
  }
  const Image own_leftovers = {{"/run/__3_0123456789abcdef.distcp", "x"},
                               {"/run/.metadata.0123456789abcdef.tmp", "x"}};
  old.insert(own_leftovers.begin(), own_leftovers.end());
  old.insert(
      {{"/run/__9_0.distcp", "x"}, {"/run/.metadata.tmp", "x"}, {"/run/__9.metadata.tmp", "x"}});
  SimulatedDisk disk(old);
  disk.before = [&](const Call& call) {
    if (call.name != "create" || !call.path.starts_with("/run/__0_")) return;
    for (const auto& entry : own_leftovers) EXPECT_FALSE(disk.open(entry.first)) << "takes up room";
  };
  save_over(disk);
  EXPECT_TRUE(std::ranges::includes(disk.image(), expected));
  EXPECT_EQ(disk.image().size(), expected.size() + 3);
}

// The first save's index has replaced the old one, but not durably, so the old files are still
// needed.
TEST_P(Overwrite, APowerCutInTheSaveAfterAFailedOneLeavesACheckpoint) {
  SimulatedDisk disk(old);
  bool renamed = false;
  disk.before = [&](const Call& call) {
    if (call.name == "rename") renamed = true;
    if (call.name == "sync_folder" && renamed) throw Error(ErrorKind::io, "the disk failed");
  };
  EXPECT_TRUE(save_over(disk)[0].starts_with("io"));
  std::mutex mutex;
  std::set<Image> images;
  disk.before = [&](const Call& call) {
    if (call.name != "create") return;
    const std::lock_guard lock(mutex);
    for (Image& image : disk.images_after_power_cut()) images.insert(std::move(image));
  };
  EXPECT_EQ(save_over(disk)[0], "no error");
  EXPECT_EQ(classify({images.begin(), images.end()}).size(), images.size());
}

TEST(Commit, ALoadThatASaveOvertakesSaysSo) {
  SimulatedDisk disk;
  on_ranks({0}, [&](Group& group) {
    detail::save_to(sample_state(group, 1), {disk, "/run"}, group, {});
    bool has_saved = false;
    disk.before = [&](const Call& call) {
      if (call.name != "read" || std::exchange(has_saved, true)) return;
      detail::save_to(sample_state(group, kNew), {disk, "/run"}, group, {});
    };
    EXPECT_TRUE(fails(ErrorKind::io, "a save replaced the checkpoint in /run",
                      [&] { detail::load_from(nullptr, {disk, "/run"}, group, {}); }));
    expect_sample(detail::load_from(nullptr, {disk, "/run"}, group, {}), kNew);
  });
}

TEST(Templates, ThatOverlapAreRefusedAndThoseThatInterleaveAreFilled) {
  SimulatedDisk disk;
  on_ranks({0}, [&](Group& group) {
    const State source =
        Dict{{"a", Tensor(at::full({2, 2}, 1.F))}, {"b", Tensor(at::full({2, 2}, 2.F))}};
    detail::save_to(source, {disk, "/run"}, group, {});
    const std::function<void(State&)> fills[] = {
        [&](State& into) { detail::load_from(&into, {disk, "/run"}, group, {}); },
        [&](State& into) { broadcast_into(source, into, 0, group); }};
    for (const auto& fill : fills) {
      const at::Tensor buffer = at::full({2, 4}, 0.F);
      const at::Tensor left = buffer.narrow(1, 0, 2);
      for (const at::Tensor& other : {buffer.narrow(1, 1, 2), left.t()}) {
        State into = Dict{{"a", Tensor(left)}, {"b", Tensor(other)}};
        EXPECT_TRUE(fails(ErrorKind::unsupported, "overlap in memory", [&] { fill(into); }));
        EXPECT_EQ(buffer.sum().item<float>(), 0);
      }
      State into = Dict{{"a", Tensor(left)}, {"b", Tensor(buffer.narrow(1, 2, 2))}};
      fill(into);
      EXPECT_EQ(buffer.sum().item<float>(), 12);
    }
  });
}

TEST(Commit, RefusesDataFilesThatTheFirstRankCannotSee) {
  SimulatedDisk disks[2];
  on_ranks({0, 1}, [&](Group& group) {
    EXPECT_TRUE(fails(ErrorKind::io, "all ranks must share the folder", [&] {
      detail::save_to(sample_state(group, 1), {disks[group.rank()], "/run"}, group, {});
    }));
  });
  EXPECT_TRUE(disks[0].image().empty());
}

}  // namespace
}  // namespace shardproof
