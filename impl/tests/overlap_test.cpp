// Compares find_overlap with marking every byte of every view.
#include "layout/overlap.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace shardproof::detail {
namespace {

TEST(Overlap, AgreesWithMarkingEveryByte) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  std::array<std::byte, 256> memory{};
  std::array<int, 2> verdicts{};
  for (int round = 0; round < 5000; ++round) {
    ViewList views;
    std::array<int, 256> users{};
    while (views.size() < 3) {
      const View view{&memory.at(below(40)), {below(4), below(4)}, {below(20), below(20)}};
      if (view.may_overlap_itself()) continue;
      views.push_back(view);
      for (int64_t i = 0; i < view.bytes(); ++i) {
        ++users.at(view.data - memory.data() + i / view.size[1] * view.stride[0] +
                   i % view.size[1] * view.stride[1]);
      }
    }
    const bool overlap = std::ranges::max(users) > 1;
    ASSERT_EQ(find_overlap(views, {0, 1, 2}).has_value(), overlap);
    const ViewList others = {views[0], views[1]};
    if (overlap && !find_overlap(views, {0, 1})) {
      ASSERT_TRUE(SpannedAddresses({&others}).meets(views, 2));
    }
    ++verdicts.at(overlap ? 1 : 0);
  }
  EXPECT_GT(std::ranges::min(verdicts), 500);
}

}  // namespace
}  // namespace shardproof::detail
