#include <barrier>
#include <csignal>
#include <latch>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "tests/ranks.h"

namespace shardproof {
namespace {

using namespace std::chrono_literals;
using placement::Partial;
using placement::Replicate;
using placement::Strided;

// Writes the tensor only when it is waited for.
struct LateCopy final : Pending {
  LateCopy(at::Tensor to, at::Tensor from) : to(std::move(to)), from(std::move(from)) {}
  void wait(std::chrono::milliseconds /*timeout*/) override { to.copy_(from); }

  at::Tensor to;
  at::Tensor from;
};

TEST(Gather, MakesEveryLayoutWhole) {
  on_ranks({5, 0, 2}, [](Group& group) {
    const int index = static_cast<int>(line(group).coordinate[0]);
    const at::Tensor large = counting({1500, 2100}, 0, at::kDouble);
    ShardedTensor late = cut(blank({2, 3}), 0, group);
    late.pending =
        std::make_shared<LateCopy>(data_of(late), data_of(cut(counting({2, 3}), 0, group)));
    const ShardedTensor columns = cut(large, 1, group);
    const State whole =
        gather(Dict{{"rows", cut(large, 0, group)},
                    {"columns", columns},
                    {7, Tuple{columns, group.rank()}},
                    {"late", late},
                    {"strided", cut(counting({13}), {Strided{0, 2}}, line(group))},
                    {"flat", ShardedTensor::flat(counting({3}, 3 * index), 5, index, 3)},
                    {"sum", cut(counting({4}, index), {Partial{}}, line(group))},
                    {"meta", cut(counting({4}).to(at::kMeta), 0, group)}},
               group);
    EXPECT_TRUE(same(whole.at("rows"), large));
    EXPECT_TRUE(same(whole.at("columns"), large));
    EXPECT_TRUE(tied(whole.at(7).at(0), whole.at("columns")));
    EXPECT_EQ(whole.at(7).as<Tuple>()[1].as<int64_t>(), group.rank());
    EXPECT_TRUE(same(whole.at("late"), counting({2, 3})));
    EXPECT_TRUE(same(whole.at("strided"), counting({13})));
    EXPECT_TRUE(same(whole.at("flat"), counting({5})));
    EXPECT_TRUE(same(whole.at("sum"), counting({4}, 1).mul(3)));
    EXPECT_TRUE(data_of(whole.at("meta")).is_meta());
  });
}

TEST(Gather, ResultsThatShareHugePagesAreTensorsOfTheirOwn) {
  on_ranks({0, 1}, [](Group& group) {
    constexpr int64_t kLength = 100'001;
    List rows;
    for (int i = 0; i < 20; ++i) rows.emplace_back(cut(counting({kLength}, i), 0, group));
    std::optional<State> whole = gather(rows, group);
    const at::Tensor kept = data_of(whole->at(5));
    const at::Tensor grown = data_of(whole->at(4));
    whole.reset();
    EXPECT_EQ(kept.storage().nbytes(), kept.nbytes());
    EXPECT_FALSE(kept.is_alias_of(grown));
    grown.resize_({2 * kLength}).slice(0, kLength).zero_();
    EXPECT_TRUE(grown.slice(0, 0, kLength).equal(counting({kLength}, 4)));
    EXPECT_TRUE(kept.equal(counting({kLength}, 5)));
  });
}

TEST(Pending, WaitsForTheCollectiveThatWritesTheTensor) {
  on_ranks({0, 1}, [](Group& group) {
    if (group.rank() == 1) std::this_thread::sleep_for(100ms);
    std::vector<at::Tensor> sum = {counting({3}, 1)};
    pending_on(group.backend().allreduce(sum))->wait(30s);
    EXPECT_TRUE(same(sum[0], counting({3}, 1).mul(2)));
  });
}

TEST(Gather, SumsInTermOrderInAnyDtype) {
  on_ranks({0, 1, 2}, [](Group& group) {
    const auto term = [&](double value, at::ScalarType dtype) {
      const at::Tensor local = at::full({2}, value, at::kFloat).to(dtype);
      return ShardedTensor::on_mesh(local, {2}, {Partial{}}, line(group));
    };
    const double ordered[] = {1e8, -1e8, 1};  // In float32, no other order gives 1.
    const State sums = gather(List{term(ordered[group.rank()], at::kFloat), term(2, at::kUInt16),
                                   term(2, at::kFloat8_e4m3fn), term(2, at::kComplexFloat)},
                              group);
    EXPECT_TRUE(same(sums.at(0), at::full({2}, 1, at::kFloat)));
    for (int i = 1; i <= 3; ++i) {
      EXPECT_TRUE(
          same(data_of(sums.at(i)).to(at::kComplexFloat), at::full({2}, 6, at::kComplexFloat)));
    }
  });
}

TEST(Gather, TakesBoxesFromItsOwnReplicaAndOnlyWhereAsked) {
  on_ranks({0, 1, 2, 3}, [](Group& group) {
    const int replica = group.rank() / 2;
    const at::Tensor values = counting({4}, 100 * replica);
    const State state = Dict{{"w", cut(values, {Replicate{}, placement::Shard{0}},
                                       {{2, 2}, {replica, group.rank() % 2}})}};
    const State whole = gather(state, group, {.to = std::vector{3, 0}});
    if (group.rank() % 3 == 0) {
      EXPECT_TRUE(same(whole.at("w"), values));
    } else {
      EXPECT_TRUE(whole.as<Dict>().empty());
    }
  });
}

TEST(Gather, RefusesOnEveryRankAndLeavesTheGroupUsable) {
  on_ranks({3, 1}, [](Group& group) {
    const State sharded = Dict{{"w", cut(counting({4}), 0, group)}};
    EXPECT_TRUE(fails(ErrorKind::missing_key,
                      "'w' is a sharded tensor on rank 3, but not on rank 1",
                      [&] { gather(group.rank() == 3 ? sharded : State(Dict()), group); }));
    EXPECT_TRUE(fails(ErrorKind::unsupported, "'gather to [1]'",
                      [&] { gather(sharded, group, {.to = std::vector{group.rank()}}); }));
    EXPECT_TRUE(same(gather(sharded, group).at("w"), counting({4})));
  });
}

TEST(Local, HidesPaddingAndListsSeveralShards) {
  const auto shards = [](const std::vector<std::pair<Shape, at::Tensor>>& held) {
    return ShardedTensor::from_shards(held, {4, 2}, at::kFloat, at::kCPU);
  };
  const State parts = local(List{ShardedTensor::flat(counting({3}), 4, 1, 2), shards({}),
                                 shards({{{0, 0}, blank({1, 2})}, {{2, 0}, counting({2, 2})}})});
  EXPECT_TRUE(same(parts.at(0), counting({1})));
  EXPECT_TRUE(same(parts.at(1), blank({0, 2})));
  EXPECT_TRUE(same(parts.at(2).at(1), counting({2, 2})));
}

TEST(Send, ArrivesInNewMemoryOrInTheTemplates) {
  on_ranks({4, 2, 0}, [](Group& group) {
    const at::Tensor w = counting({2, 3});
    const at::Tensor z = counting({2}, 1, at::kComplexFloat).mul(c10::complex<double>(1, 1));
    if (group.rank() == 0) {
      const State state = Dict{{"a", w}, {"b", w}, {"conj", z.conj()}, {"lr", Tuple{0.5, None{}}}};
      for (int i = 0; i < 3; ++i) send(state, 4, group);
    }
    if (group.rank() != 4) return;

    const State fresh = recv(0, group);
    EXPECT_TRUE(same(fresh.at("a"), w));
    EXPECT_TRUE(tied(fresh.at("a"), fresh.at("b")));
    EXPECT_TRUE(same(fresh.at("conj"), z.conj().resolve_conj()));

    const at::Tensor buffer = blank({6, 2});
    State target = Dict{{"lr", "old"},
                        {"conj", at::empty({2}, z.options().device(at::kMeta))},
                        {"b", cut(blank({2, 3}), {placement::Shard{1}}, {{2}, {1}})},
                        {"a", buffer.slice(0, 0, 6, 2).t()}};
    const State shaped = recv(0, group, {.like = &target});
    EXPECT_TRUE(same(shaped.at("b"), w.narrow(1, 2, 1)));
    EXPECT_TRUE(same(buffer, blank({6, 2})));

    recv_into(target, 0, group);
    EXPECT_TRUE(same(buffer.slice(0, 0, 6, 2).t(), w));
    EXPECT_TRUE(same(buffer.slice(0, 1, 6, 2), blank({3, 2})));
    EXPECT_TRUE(same(target.at("conj"), fresh.at("conj")));
    EXPECT_EQ(target.at("lr").as<Tuple>()[0].as<double>(), 0.5);
  });
}

TEST(Send, ARefusalReachesBothAndChangesNothing) {
  on_ranks({0, 1}, [](Group& group) {
    const at::Tensor one = blank({4});
    const auto refused = [&](ErrorKind kind, const char* text, const State& given, State b) {
      State target = Dict{{"a", one}, {"b", std::move(b)}};
      EXPECT_TRUE(fails(kind, text, [&] {
        group.rank() == 0 ? send(Dict{{"a", counting({4})}, {"b", given}}, 1, group)
                          : recv_into(target, 0, group);
      }));
      EXPECT_TRUE(same(one, blank({4})));
    };
    refused(ErrorKind::shape_mismatch, "recv_into on rank 1: 'b' has shape [3]", blank({3}), one);
    refused(ErrorKind::shape_mismatch, "only [0:2]", cut(one, 0, group), cut(one, 0, group));
    refused(ErrorKind::replica_mismatch, "'a' and 'b'", counting({4}, 1), one);
    refused(ErrorKind::unsupported, "overlap", one, blank({1}).expand({4}));
    refused(ErrorKind::unsupported, "meta", one.to(at::kMeta), blank({4}));
    refused(ErrorKind::unexpected_key, "'b/x'", Dict{{"x", 1}}, Dict());
  });
}

TEST(Broadcast, RanksMayMixNewMemoryAndTemplates) {
  on_ranks({0, 1, 2}, [](Group& group) {
    const at::Tensor w = counting({5, 2});
    const State state = group.rank() == 1 ? State(Dict{{"w", w}, {"sum", w}}) : State();
    if (group.rank() == 0) {
      EXPECT_TRUE(same(broadcast(state, 1, group).at("w"), w));
      return;
    }
    State target = Dict{{"w", cut(blank({5, 2}).to(at::kMeta), 0, group)},
                        {"sum", cut(blank({5, 2}), {Partial{}}, {{2}, {group.rank() - 1}})}};
    broadcast_into(state, target, 1, group);
    EXPECT_TRUE(same(target.at("w"), cut(w, 0, group)));
    EXPECT_TRUE(same(target.at("sum"), w.mul(group.rank() == 1)));
  });
}

TEST(Broadcast, TheSourceMayFillMemoryThatItSends) {
  on_ranks({0, 1}, [](Group& group) {
    const at::Tensor a = counting({3, 3}, 50 * group.rank());
    const at::Tensor b = counting({3, 3}, 9 + 50 * group.rank());
    State state = Dict{{"a", a}, {"b", b}};
    State crossed = Dict{{"a", b.t()}, {"b", a}};
    broadcast_into(state, crossed, 0, group);
    broadcast_into(state, state, 0, group);
    EXPECT_TRUE(same(b.t(), counting({3, 3})));
    EXPECT_TRUE(same(a, counting({3, 3}, 9)));
  });
}

TEST(Broadcast, MapsDevicesAndRefusesShards) {
  on_ranks({0, 1}, [](Group& group) {
    const State result = broadcast(blank({2}), 0, group, {.devices = {{at::kCPU, at::kMeta}}});
    EXPECT_EQ(data_of(result).is_meta(), group.rank() == 1);
    State sharded = cut(blank({4}), 0, group);
    EXPECT_TRUE(fails(ErrorKind::unsupported, "sharded",
                      [&] { broadcast_into(sharded, sharded, 0, group); }));
  });
}

TEST(Consolidate, MergesOnOneRankAndComparesReplicas) {
  on_ranks({0, 1, 2, 3, 4}, [](Group& group) {
    const auto state = [&](int bias) -> State {
      return Dict{{"state", Dict{{group.rank(), counting({2}, group.rank())}}},
                  {"w", cut(counting({7}), 0, group)},
                  {"bias", counting({2}, bias)}};
    };
    const State merged = consolidate(state(0), 3, group);
    if (group.rank() == 3) {
      for (int rank : group.ranks())
        EXPECT_TRUE(same(merged.at("state").at(rank), counting({2}, rank)));
      EXPECT_TRUE(same(merged.at("w"), counting({7})));
    } else {
      EXPECT_TRUE(merged.as<Dict>().empty());
    }
    EXPECT_TRUE(fails(ErrorKind::replica_mismatch, "'bias'",
                      [&] { consolidate(state(group.rank() == 4), 3, group); }));
  });
}

TEST(Failure, ADeadPeerIsLostToAllWithoutWaitingForTheTimeout) {
  std::barrier connected(4);
  on_ranks_that_may_leave({0, 1, 2, 3}, [&](std::optional<Group>& group) {
    connected.arrive_and_wait();
    if (group->rank() == 3) return group.reset();
    const State state = cut(counting({8}), 0, *group);
    for (int attempt = 0; attempt < 2; ++attempt) {
      EXPECT_TRUE(fails(ErrorKind::peer_lost, "gather on rank", [&] { gather(state, *group); }));
    }
  });
}

TEST(Failure, AWriteToADeadPeerDoesNotEndTheProcess) {
  std::signal(SIGPIPE, SIG_DFL);
  on_ranks({0}, [](Group& /*group*/) { EXPECT_EQ(std::raise(SIGPIPE), 0); });
}

TEST(Failure, ASilentPeerIsATimeout) {
  std::latch connected(2);
  on_ranks({0, 1}, [&](Group& group) {
    connected.arrive_and_wait();
    if (group.rank() == 1) return;
    group.set_timeout(100ms);
    EXPECT_TRUE(fails(ErrorKind::timeout, "waiting for rank 1", [&] { recv(1, group); }));
  });
}

}  // namespace
}  // namespace shardproof
