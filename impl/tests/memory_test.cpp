#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "base/huge_page_arena.h"
#include "base/prefault.h"
#include "shardproof/shape.h"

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

constexpr size_t kHuge = kHugePage;

TEST(HugePageArena, StartOnAHugePageAndHoldEveryByte) {
  EXPECT_EQ(HugePageArena(kHuge - 1).take(1), nullptr);
  EXPECT_EQ(HugePageArena(size_t{1} << 62).take(1), nullptr);
  for (const size_t bytes : {kHuge, kHuge + 1, 3 * kHuge - 1}) {
    const auto block = HugePageArena(HugePageArena::room_for(bytes)).take(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block->bytes().data()) % kHuge, 0);
    std::memset(block->bytes().data(), 7, bytes);
    EXPECT_EQ(block->bytes().back(), std::byte{7});
  }
}

TEST(HugePageArena, EachGoesBackWithTheLastBlockOnIt) {
  std::optional<HugePageArena> pages(5 * kHuge);
  auto first = pages->take(1);
  auto middle = pages->take(2 * kHuge);
  auto last = pages->take(kHuge);
  EXPECT_EQ(pages->take(2 * kHuge), nullptr);
  std::byte* const start = first->bytes().data();
  EXPECT_EQ(middle->bytes().data(), start + 64);
  const auto mapped = [&] {
    std::string marks;
    unsigned char present = 0;
    for (size_t page = 0; page < 5; ++page) {
      marks += ::mincore(start + page * kHuge, 1, &present) == 0 ? 'x' : '.';
    }
    return marks;
  };
  pages.reset();
  EXPECT_EQ(mapped(), "xxxx.");
  middle.reset();
  EXPECT_EQ(mapped(), "x.xx.");
  last.reset();
  EXPECT_EQ(mapped(), "x....");
  first.reset();
  EXPECT_EQ(mapped(), ".....");
}

// How many huge pages choose_pages tries, if the slow ones are marked 's' and all others are free.
size_t pages_tried(size_t bytes, std::string_view marks) {
  const auto block = HugePageArena(bytes).take(bytes);
  size_t tried = 0;
  choose_pages(block->bytes(), [&](std::byte* address) {
    EXPECT_EQ(address, &block->bytes()[tried * kHuge]);
    const bool is_slow = tried < marks.size() && marks[tried] == 's';
    ++tried;
    return std::chrono::hours(is_slow ? 1 : 0);
  });
  return tried;
}

TEST(ChoosePages, GivesUpOnHugePagesAfterTwoSlowOnesInARow) {
  EXPECT_EQ(pages_tried(8 * kHuge + 64, ""), 8);
  EXPECT_EQ(pages_tried(8 * kHuge, "s.s.s.s."), 8);
  EXPECT_EQ(pages_tried(8 * kHuge, ".s.ss"), 5);
  EXPECT_EQ(pages_tried(kMostPopulated + 64, ""), 0);
}

}  // namespace
}  // namespace shardproof::detail
