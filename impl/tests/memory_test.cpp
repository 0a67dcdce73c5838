#include <gtest/gtest.h>

#include <cstring>

#include "shardproof/shape.h"
#include "state/huge_pages.h"

namespace shardproof::detail {
namespace {

TEST(Shape, BehavesAsAVectorOnBothSidesOfItsInlineCapacity) {
  Shape grown;
  std::vector<int64_t> expected;
  for (int64_t i = 1; i <= 20; ++i) {
    const Shape shorter = grown;
    grown.push_back(i);
    expected.push_back(i);
    EXPECT_LT(shorter, grown);

    Shape copy = grown;
    copy[0] = -1;
    const Shape moved = std::move(copy);
    copy = moved;
    EXPECT_EQ(copy.front(), -1);
    EXPECT_TRUE(std::ranges::equal(grown, expected));
    EXPECT_TRUE(std::equal(copy.begin() + 1, copy.end(), expected.begin() + 1, expected.end()));
  }
  grown.resize(2);
  grown.resize(3, 7);
  EXPECT_EQ(grown, (Shape{1, 2, 7}));
}

TEST(HugePages, StartOnAHugePageAndHoldEveryByte) {
  constexpr size_t kHuge = 2 << 20;
  EXPECT_EQ(HugePages::map(kHuge - 1), nullptr);
  EXPECT_EQ(HugePages::map(size_t{1} << 62), nullptr);
  for (const size_t bytes : {kHuge, kHuge + 1, 3 * kHuge - 1}) {
    const auto pages = HugePages::map(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(pages->data()) % kHuge, 0);
    std::memset(pages->data(), 7, bytes);
    EXPECT_EQ(pages->data()[bytes - 1], std::byte{7});
  }
}

}  // namespace
}  // namespace shardproof::detail
