// A group keeps the plan of its last save. These tests show when it is used again, and when not.
#include "checkpoint/save_rounds.h"
#include "tests/ranks.h"
#include "transport/transport.h"

namespace shardproof {
namespace {

class PlanReuse : public testing::Test {
 protected:
  // Rows 0 to 5 of a tensor, of which the rank holds those from `begin` to `end`.
  static ShardedTensor rows(int first, int64_t begin, int64_t end) {
    return ShardedTensor::from_shards(
        {{Shape{begin}, counting({6}, first).slice(0, begin, end).clone()}}, {6}, at::kFloat,
        at::kCPU);
  }

  static State state_at(int step, const Group& group) {
    const int64_t rank = group.rank();
    return Dict{{"mesh", cut(counting({5, 2}, step), 0, group)},
                {"boxes", rows(step, 2 * rank, 2 * rank + 2)},
                {"a", counting({3}, step)},
                {"b", counting({3}, step)},
                {"step", step == 2 ? State(List{2, "two"}) : State(int64_t{step})}};
  }

  static std::string plan_id(const Group& group) { return group.transport().last_save_plan->id; }

  // Saves, and returns whether that reused the plan.
  bool reuses(const State& state, const Group& group, const SaveOptions& options = {}) const {
    const std::string before = plan_id(group);
    save(state, scratch / "ckpt", group, options);
    return plan_id(group) == before;
  }

  // Saves state 1, and then runs `body` on state 3, which only the last rank has changed.
  void after_change(const std::function<void(Dict&)>& change,
                    const std::function<void(const State&, Group&)>& body) const {
    on_ranks({0, 1, 2}, [&](Group& group) {
      save(state_at(1, group), scratch / "ckpt", group);
      State state = state_at(3, group);
      if (group.rank() == 2) change(state.as<Dict>());
      body(state, group);
    });
  }

  void expect_new_plan(const std::function<void(Dict&)>& change,
                       const std::function<void(const State&)>& check) const {
    after_change(change, [&](const State& state, Group& group) {
      EXPECT_FALSE(reuses(state, group));
      const State loaded = load(scratch / "ckpt", group);
      EXPECT_TRUE(same(loaded.at("mesh"), counting({5, 2}, 3)));
      EXPECT_TRUE(same(loaded.at("boxes"), counting({6}, 3)));
      check(loaded);
      EXPECT_TRUE(reuses(state, group));
    });
  }

  void expect_refusal(ErrorKind kind, const char* text,
                      const std::function<void(Dict&)>& change) const {
    after_change(change, [&](const State& state, Group& group) {
      for (int attempt = 0; attempt < 2; ++attempt) {
        EXPECT_TRUE(fails(kind, text, [&] { save(state, scratch / "ckpt", group); }));
      }
      EXPECT_EQ(load(scratch / "ckpt", group).at("step").as<int64_t>(), 1);
    });
  }

  ScratchFolder scratch;
};

TEST_F(PlanReuse, SavesNewValuesWithTheOldPlan) {
  on_ranks({0, 1, 2}, [&](Group& group) {
    const auto earlier = save_async(state_at(1, group), scratch / "earlier", group);
    EXPECT_TRUE(reuses(state_at(2, group), group));
    const State loaded = load(scratch / "ckpt", group);
    EXPECT_TRUE(same(loaded.at("mesh"), counting({5, 2}, 2)));
    EXPECT_TRUE(same(loaded.at("boxes"), counting({6}, 2)));
    EXPECT_EQ(loaded.at("step").at(1).as<std::string>(), "two");

    EXPECT_FALSE(reuses(state_at(2, group), group, {.replicas_from = 1}));
    earlier->wait();  // Its plan is no longer the group's.
    EXPECT_TRUE(same(load(scratch / "earlier", group).at("boxes"), counting({6}, 1)));
  });
}

TEST_F(PlanReuse, AChangeOfStructureOnOneRankMakesAllPlanAgain) {
  expect_new_plan([](Dict& state) { state.emplace_back("new", counting({2})); },
                  [](const State& loaded) { EXPECT_TRUE(same(loaded.at("new"), counting({2}))); });
  expect_new_plan([](Dict& state) { state[3].second = state[2].second; },
                  [](const State& loaded) { EXPECT_TRUE(tied(loaded.at("a"), loaded.at("b"))); });
  expect_new_plan([](Dict& state) { std::swap(state[0], state[2]); },
                  [](const State& loaded) { EXPECT_TRUE(same(loaded.at("a"), counting({3}, 3))); });
  expect_new_plan(
      [](Dict& state) {
        ShardedTensor halves = rows(3, 5, 6);
        halves.shards.push_back(rows(3, 4, 5).shards[0]);
        state[1].second = halves;
      },
      [](const State&) {});
}

TEST_F(PlanReuse, AMistakeOnOneRankIsRefusedOnAll) {
  expect_refusal(ErrorKind::shape_mismatch, "of 'boxes' do not tile",
                 [](Dict& state) { state[1].second = rows(3, 3, 5); });
  expect_refusal(ErrorKind::shape_mismatch, "of 'mesh' do not tile", [](Dict& state) {
    state[0].second.as<ShardedTensor>().shards[0].pieces[0].box.offset[0] = 3;
  });
  expect_refusal(ErrorKind::dtype_mismatch, "'a' is float32 on rank 0, but int32 on rank 2",
                 [](Dict& state) { state[2].second = counting({3}, 3, at::kInt); });
  expect_refusal(ErrorKind::unsupported, "'a' is a meta tensor on rank 2",
                 [](Dict& state) { state[2].second = counting({3}).to(at::kMeta); });
  // These two leave the structure as it was.
  expect_refusal(ErrorKind::replica_mismatch, "the replicas of 'b' differ",
                 [](Dict& state) { state[3].second = counting({3}, 4); });
  expect_refusal(ErrorKind::replica_mismatch, "'step' is 3 on rank 0, but 4 on rank 2",
                 [](Dict& state) { state[4].second = 4; });
}

}  // namespace
}  // namespace shardproof
