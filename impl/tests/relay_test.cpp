// Broadcasts among enough ranks for the receivers to pass data on.
#include "tests/ranks.h"

namespace shardproof {
namespace {

const std::vector<int> kNineRanks = {8, 1, 2, 7, 4, 5, 6, 3, 0};

// The sizes give a tree of one batch, a tree of several, and a chain.
TEST(Relay, GivesEveryRankTheStateWhateverItsSize) {
  on_ranks(kNineRanks, [](Group& group) {
    for (const int64_t length : {3, 200'000, 1'000'000}) {
      const State state = Dict{{"w", counting({length})}, {"small", counting({5}, 1, at::kByte)}};
      const State result = broadcast(group.rank() == 7 ? state : State(), 7, group);
      EXPECT_TRUE(same(result.at("w"), state.at("w")));
      EXPECT_TRUE(same(result.at("small"), state.at("small")));
    }
  });
}

TEST(Relay, RanksPassOnWhatTheirTemplatesHaveInCommon) {
  const at::Tensor w = counting({900, 700});
  const at::Tensor v = counting({9, 4}, 5);
  on_ranks(kNineRanks, [&](Group& group) {
    const State state = Dict{{"w", w}, {"tied", w}, {"rows", w}, {"own", v}};
    if (group.rank() == 4) {
      EXPECT_TRUE(same(broadcast(state, 2, group).at("own"), v));
      return;
    }
    const MeshPosition grid{{3, 3}, {group.rank() / 3, group.rank() % 3}};
    const std::vector<Placement> rows = {placement::Replicate{}, placement::Shard{0}};
    State target = Dict{{"w", group.rank() % 2 == 0 ? blank({700, 900}).t() : blank({900, 700})},
                        {"tied", blank({900, 700})},
                        {"rows", cut(blank({900, 700}), rows, grid)},
                        {"own", cut(blank({9, 4}), 0, group)}};
    if (group.rank() == 5) std::ranges::reverse(target.as<Dict>());
    broadcast_into(state, target, 2, group);
    EXPECT_TRUE(same(target.at("w"), w));
    EXPECT_TRUE(same(target.at("tied"), w));
    EXPECT_TRUE(same(target.at("rows"), cut(w, rows, grid)));
    EXPECT_TRUE(same(target.at("own"), cut(v, 0, group)));
  });
}

}  // namespace
}  // namespace shardproof
