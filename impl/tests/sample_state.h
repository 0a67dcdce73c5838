// A small state with every kind of thing that a checkpoint must keep.
#pragma once

#include "tests/ranks.h"

namespace shardproof {

// data/format-1 holds this with a `first` of 0.
inline State sample_state(const Group& group, int first) {
  const ShardedTensor w = cut(counting({5, 3}, first), 0, group);
  const at::Tensor plain = counting({2}, first, at::kBFloat16);
  return Dict{{"w", w},
              {"tied", w},
              {"plain", plain},
              {"state", Dict{{25, counting({}, first)}, {"empty", Dict()}}},
              {"pair", Tuple{plain, Bytes{"\xff"}}},
              {"entered", Tuple{cut(counting({3}, first), 0, group), None{}}},
              {"none", blank({0, 3})},
              {"lr", 0.25 + first}};
}

inline void expect_sample(const State& whole, int first) {
  EXPECT_TRUE(same(whole.at("w"), counting({5, 3}, first)));
  EXPECT_TRUE(tied(whole.at("w"), whole.at("tied")));
  EXPECT_TRUE(same(whole.at("plain"), counting({2}, first, at::kBFloat16)));
  EXPECT_TRUE(tied(whole.at("plain"), whole.at("pair").at(0)));
  EXPECT_EQ(whole.at("pair").as<Tuple>()[1].as<Bytes>().data, "\xff");
  EXPECT_TRUE(same(whole.at("state").at(25), counting({}, first)));
  EXPECT_TRUE(whole.at("state").at("empty").as<Dict>().empty());
  EXPECT_TRUE(same(whole.at("entered").as<Tuple>()[0], counting({3}, first)));
  EXPECT_TRUE(same(whole.at("none"), blank({0, 3})));
  EXPECT_EQ(whole.at("lr").as<double>(), 0.25 + first);
}

}  // namespace shardproof
