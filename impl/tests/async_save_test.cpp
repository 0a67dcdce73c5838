#include <atomic>
#include <future>
#include <latch>

#include "ops/checkpoint.h"
#include "tests/ranks.h"
#include "tests/simulated_disk.h"

namespace shardproof {
namespace {

using Call = SimulatedDisk::Call;

State state_from(int first, const Group& group) {
  return Dict{{"w", cut(counting({5, 3}, first), 0, group)},
              {"sum", cut(counting({4}, first), {placement::Partial{}}, line(group))},
              {"step", first}};
}

class Async : public testing::Test {
 protected:
  std::unique_ptr<AsyncSave> start(const State& state, const Group& group) {
    return detail::save_async_to(state, folder, group, {});
  }

  void expect_saved(int first, const Group& group) {
    const State loaded = detail::load_from(nullptr, folder, group, {});
    EXPECT_TRUE(same(loaded.at("w"), counting({5, 3}, first)));
    EXPECT_TRUE(same(loaded.at("sum"), counting({4}, first).mul(std::ssize(group.ranks()))));
    EXPECT_EQ(loaded.at("step").as<int64_t>(), first);
  }

  // Until `release`, no thread gets past a change to the disk.
  void hold_changes() {
    disk.before = [opened = gate_.get_future().share()](const Call& call) {
      if (call.name != "read") opened.wait();
    };
  }
  void release() { gate_.set_value(); }

  SimulatedDisk disk;
  detail::Folder folder{disk, "/run"};

 private:
  std::promise<void> gate_;
};

TEST_F(Async, HoldsTheValuesAtTheCallAndLeavesTheGroupFree) {
  hold_changes();
  on_ranks({0, 1}, [&](Group& group) {
    State state = state_from(1, group);
    const auto pending = start(state, group);
    for (const char* key : {"w", "sum"}) data_of(state.at(key)).fill_(9);
    state.at("step") = 9;
    EXPECT_TRUE(same(gather(state, group).at("w"), at::full({5, 3}, 9, at::kFloat)));
    if (group.rank() == 0) release();
    pending->wait();
    pending->wait();
    expect_saved(1, group);
  });
}

TEST_F(Async, WritesAndSyncsWithoutWait) {
  std::latch synced(2);
  disk.before = [&](const Call& call) {
    if (call.name == "sync" && call.path.ends_with(".distcp")) synced.count_down();
  };
  on_ranks({0, 1}, [&](Group& group) {
    const auto pending = start(state_from(1, group), group);
    synced.wait();
    pending->wait();
    expect_saved(1, group);
  });
}

TEST_F(Async, RefusesFromTheCall) {
  on_ranks({0, 1}, [&](Group& group) {
    EXPECT_TRUE(fails(ErrorKind::replica_mismatch, "save_async on rank",
                      [&] { start(Dict{{"n", group.rank()}}, group); }));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "'o': an opaque Mine cannot be saved",
                      [&] { start(Dict{{"o", Tuple{Opaque{"Mine", "no pickle"}}}}, group); }));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "'t': a tensor of more than 64 dimensions",
                      [&] { start(Dict{{"t", blank({1}).view(Shape(65, 1))}}, group); }));
  });
  EXPECT_TRUE(disk.image().empty());
}

TEST_F(Async, OneRanksFullDiskIsThrownByEveryWait) {
  disk.before = [](const Call& call) {
    if (call.name == "append" && call.path.starts_with("/run/__1_")) {
      throw Error(ErrorKind::io, "the disk is full");
    }
  };
  on_ranks({0, 1}, [&](Group& group) {
    const auto pending = start(state_from(1, group), group);
    for (int i = 0; i < 2; ++i) {
      EXPECT_TRUE(fails(ErrorKind::io, "on rank 1: the disk is full", [&] { pending->wait(); }));
    }
  });
  EXPECT_TRUE(disk.image().empty());
}

TEST_F(Async, ALostPeerIsThrownByWait) {
  on_ranks_that_may_leave({0, 1}, [&](std::optional<Group>& group) {
    detail::save_to(state_from(1, *group), folder, *group, {});
    auto pending = start(state_from(2, *group), *group);
    if (group->rank() == 1) {
      pending.reset();
      return group.reset();
    }
    EXPECT_TRUE(fails(ErrorKind::peer_lost, "wait on rank 0", [&] { pending->wait(); }));
  });
  on_ranks({0, 1}, [&](Group& group) { expect_saved(1, group); });
}

TEST_F(Async, SavesThatOverlapInOneFolderCountInTheOrderOfTheirEnds) {
  std::latch synced(2);
  std::atomic<int> syncs = 0;
  disk.before = [&](const Call& call) {
    if (call.name == "sync" && ++syncs <= 2) synced.count_down();
  };
  on_ranks({0, 1}, [&](Group& group) {
    const auto pending = start(state_from(1, group), group);
    synced.wait();
    detail::save_to(state_from(2, group), folder, group, {});
    expect_saved(2, group);
    pending->wait();
    expect_saved(1, group);
  });
  EXPECT_EQ(disk.image().size(), 3U);
}

TEST_F(Async, AbandoningAFinishedWriteRemovesItsFile) {
  std::latch synced(1);
  disk.before = [&](const Call& call) {
    if (call.name == "sync") synced.count_down();
  };
  on_ranks({0}, [&](Group& group) {
    const auto pending = start(state_from(1, group), group);
    synced.wait();
  });
  EXPECT_TRUE(disk.image().empty());
}

// A disk whose first write does not return until the test frees it.
class StuckWrite : public testing::Test {
 protected:
  struct Stage {
    SimulatedDisk disk;
    std::latch stuck{1};
    std::latch freed{1};
    std::atomic<bool> is_removing = false;
  };

  std::unique_ptr<AsyncSave> start(const Group& group) {
    stage->disk.before = [stage = stage](const Call& call) {
      if (call.name == "remove" && stage->freed.try_wait()) {
        stage->is_removing = true;
        stage->is_removing.notify_all();
      }
      if (call.name != "append") return;
      stage->stuck.count_down();
      stage->freed.wait();
    };
    auto pending = detail::save_async_to(Dict{{"n", 1}}, {stage->disk, "/run"}, group, {});
    stage->stuck.wait();
    return pending;
  }

  void expect_cleanup_once_freed() {
    stage->freed.count_down();
    stage->is_removing.wait(false);
    EXPECT_FALSE(stage->disk.image().contains("/run/.metadata"));
  }

  // The disk's hook refers to this, and so keeps it alive for good: the save's thread may outlast
  // the test.
  std::shared_ptr<Stage> stage = std::make_shared<Stage>();
};

TEST_F(StuckWrite, DoesNotHoldUpTheHandlesDestruction) {
  on_ranks({0}, [&](Group& group) { start(group); });
  expect_cleanup_once_freed();
}

TEST_F(StuckWrite, IsATimeoutFromWait) {
  const ScratchFolder scratch;
  const Group group =
      Group::gloo(scratch / "meeting", 0, {.ranks = {0}, .timeout = std::chrono::seconds(1)});
  EXPECT_TRUE(fails(ErrorKind::timeout, "has made no progress", [&] { start(group)->wait(); }));
  expect_cleanup_once_freed();
}

}  // namespace
}  // namespace shardproof
