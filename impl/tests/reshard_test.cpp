// What scenarios cannot ask of reshard, and the version counters of everything that fills in place.
#include "shardproof/checkpoint.h"
#include "tests/ranks.h"

namespace shardproof {
namespace {

TEST(Reshard, MayFillTheMemoryThatItSends) {
  on_ranks({0, 1}, [](Group& group) {
    const at::Tensor whole = counting({2, 300'000});
    const int other = 1 - group.rank();
    const ShardedTensor own = cut(whole.clone(), 0, group);
    State swapped =
        Dict{{"w", ShardedTensor::on_mesh(data_of(own), own.shape, {placement::Shard{0}},
                                          {Shape{2}, Shape{other}})}};
    reshard(Dict{{"w", own}}, swapped, group, {.src = {0, 1}, .dst = {0, 1}});
    EXPECT_TRUE(same(data_of(own), whole.narrow(0, other, 1)));
  });
}

TEST(Reshard, RefusesRanksThatMakeNoSense) {
  on_ranks({0, 1, 2}, [](Group& group) {
    State state = Dict{{"w", counting({3})}};
    const auto with = [&](const ReshardOptions& options) {
      return [&, options] { reshard(state, state, group, options); };
    };
    EXPECT_TRUE(fails(ErrorKind::unsupported, "src has no rank", with({.dst = {1}})));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "dst has 2-3", with({.src = {0}, .dst = {2, 3}})));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "not in src",
                      with({.src = {0}, .dst = {1}, .replicas_from = 2})));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "reshard from 0 to 2",
                      with({.src = {0}, .dst = {group.rank() == 2 ? 2 : 1}})));
  });
}

TEST(VersionCounters, AdvanceInTheTensorsThatAreFilledAndInNoOthers) {
  const ScratchFolder folder;
  on_ranks({0, 1}, [&](Group& group) {
    const State source = Dict{{"w", counting({4})}};
    save(source, folder / "ckpt", group);
    const std::vector<std::function<void(State&)>> fillers = {
        [&](State& into) { load_into(into, folder / "ckpt", group); },
        [&](State& into) { broadcast_into(source, into, 0, group); },
        [&](State& into) { reshard(source, into, group, {.src = {0}, .dst = {0, 1}}); }};
    for (const auto& fill : fillers) {
      State target = Dict{{"w", cut(blank({4}), 0, group)}};
      const at::Tensor local = data_of(target.at("w"));
      const int64_t before = local._version();
      target.as<Dict>().emplace_back("other", 1);
      EXPECT_TRUE(fails(ErrorKind::missing_key, "'other'", [&] { fill(target); }));
      EXPECT_EQ(local._version(), before);
      target.as<Dict>().pop_back();
      fill(target);
      EXPECT_EQ(local._version(), before + 1);
    }
    EXPECT_EQ(data_of(source.at("w"))._version(), counting({4})._version());
  });
}

}  // namespace
}  // namespace shardproof
