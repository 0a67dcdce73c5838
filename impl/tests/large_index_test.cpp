// Saves and loads with the index of a large checkpoint: streamed, and with its chunks in lists.
#include <atomic>

#include "formats/dcp/chunk_table.h"
#include "ops/checkpoint.h"
#include "tests/sample_state.h"
#include "tests/simulated_disk.h"

namespace shardproof {
namespace {

class LargeIndex : public testing::Test {
 protected:
  void save_large(const State& state, const Group& group, const SaveOptions& options = {}) {
    detail::save_to(state, {disk, "/run"}, group, options, 2);
  }

  State load_from_disk(State* target, const Group& group, const LoadOptions& options = {}) {
    return detail::load_from(target, {disk, "/run"}, group, options);
  }

  bool has_lists() {
    const std::string index = disk.image().at("/run/.metadata");
    const auto directory = detail::read_table_directory(detail::ByteRange(std::string_view(index)));
    detail::Catalog catalog;
    return detail::ChunkTable(directory.value(), catalog).has_lists();
  }

  SimulatedDisk disk;
};

TEST_F(LargeIndex, LoadsInAnyLayoutAndReplacesTheLastSave) {
  on_ranks({3, 1, 2}, [&](Group& group) {
    save_large(sample_state(group, 9), group);
    detail::save_async_to(sample_state(group, 1), {disk, "/run"}, group, {}, 2)->wait();
  });
  EXPECT_TRUE(has_lists());
  EXPECT_EQ(disk.image().size(), 4U);
  on_ranks({0, 1, 2, 3, 4}, [&](Group& group) {
    expect_sample(load_from_disk(nullptr, group), 1);
    State target = sample_state(group, 50);
    target.at("w") = target.at("tied") = cut(blank({5, 3}), 1, group);
    load_from_disk(&target, group);
    expect_sample(gather(target, group), 1);
  });
}

TEST_F(LargeIndex, KeepsOwnLeavesAndRefusesAsASmallOneDoes) {
  on_ranks({0, 1, 2}, [&](Group& group) {
    const auto state_of = [&](const at::Tensor& own, int first) -> State {
      return Dict{{"a", cut(counting({6}), 0, group)},
                  {"b", cut(counting({6}, first), 0, group)},
                  {"own", own}};
    };
    save_large(state_of(counting({2}, group.rank()), 1), group, {.keep_per_rank = {"own"}});
    State target = state_of(blank({2}), 7);
    load_from_disk(&target, group);
    EXPECT_TRUE(same(target.at("own"), counting({2}, group.rank())));
    EXPECT_TRUE(same(target.at("b"), cut(counting({6}, 1), 0, group)));

    const auto loading = [&] { load_from_disk(&target, group); };
    target.at("b") = target.at("a");
    EXPECT_TRUE(fails(ErrorKind::replica_mismatch, "'a' and 'b' differ", loading));
    if (group.rank() == 2) target.at("a") = blank({7});
    EXPECT_TRUE(fails(ErrorKind::shape_mismatch, "'a' has shape [6]", loading));
    target.as<Dict>().erase(target.as<Dict>().begin());
    EXPECT_TRUE(fails(ErrorKind::unexpected_key, "'a'", loading));
  });
  EXPECT_TRUE(has_lists());
}

TEST_F(LargeIndex, DamageToThePickleThatNoRankParsesIsCorruptOnAll) {
  on_ranks({0, 1}, [&](Group& group) { save_large(sample_state(group, 1), group); });
  SimulatedDisk::Image image = disk.image();
  image.at("/run/.metadata")[100] ^= 1;
  SimulatedDisk damaged(image);
  on_ranks({0, 1}, [&](Group& group) {
    EXPECT_TRUE(fails(ErrorKind::corrupt, "/run/.metadata: its CRC32 does not match",
                      [&] { detail::load_from(nullptr, {damaged, "/run"}, group, {}); }));
  });
}

TEST_F(LargeIndex, ALoadThatASaveOvertakesSaysSo) {
  on_ranks({0}, [&](Group& group) {
    save_large(sample_state(group, 1), group);
    bool has_saved = false;
    disk.before = [&](const SimulatedDisk::Call& call) {
      if (call.name != "read" || std::exchange(has_saved, true)) return;
      save_large(sample_state(group, 2), group);
    };
    EXPECT_TRUE(fails(ErrorKind::io, "a save replaced", [&] { load_from_disk(nullptr, group); }));
    disk.before = nullptr;
  });
}

// The leader is in the midst of fetching windows when some of these calls fail.
TEST_F(LargeIndex, AFailureWhileItIsWrittenIsIoOnAllAndLeavesTheGroupUsable) {
  const std::string long_key(100'000, 'k');  // The index then takes several writes.
  std::atomic<int> calls = 0;
  std::atomic<int> failing = 0;
  disk.before = [&](const SimulatedDisk::Call& call) {
    const bool counts = call.path.ends_with(".tmp") && call.name != "remove" && call.name != "read";
    if (counts && ++calls == failing) throw Error(ErrorKind::io, "the disk is full");
  };
  on_ranks({0, 1, 2}, [&](Group& group) {
    Dict state;
    for (int i = 0; i < 8; ++i) {
      state.emplace_back(long_key + std::to_string(i), cut(counting({3}, i), 0, group));
    }
    for (int nth = 1; nth <= 5; ++nth) {
      if (group.rank() == 0) {
        calls = 0;
        failing = nth;
      }
      EXPECT_TRUE(fails(ErrorKind::io, "the disk is full", [&] { save_large(state, group); }));
      if (group.rank() == 0) {
        EXPECT_TRUE(disk.image().empty());
      }
    }
    save_large(state, group);
    EXPECT_TRUE(same(load_from_disk(nullptr, group).at(long_key + "7"), counting({3}, 7)));
  });
}

}  // namespace
}  // namespace shardproof
