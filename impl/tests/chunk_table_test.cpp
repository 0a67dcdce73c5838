#include "formats/dcp/chunk_table.h"

#include <gtest/gtest.h>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "checkpoint/chunk_lookup.h"
#include "tests/expect_error.h"

namespace shardproof::detail {
namespace {

// A value, and tensors that have one chunk for each element.
Index index_of_elements(int tensors, int64_t length) {
  Index index{{"__0_0.distcp", "__1_0.distcp"}, {{.key = "n", .location = {1, 7, 300}}}};
  TreeSpec::Dict tree{{"n", 0}};
  for (int i = 1; i <= tensors; ++i) {
    Item& item = index.items.emplace_back(Item{std::to_string(i), {}, byte_dtype(), {length}});
    for (int64_t at = 0; at < length; ++at) {
      item.chunks.push_back({{Shape{at}, Shape{1}}, {static_cast<int>(at % 2), at << 33, 400 + i}});
    }
    tree.emplace_back(i, i);
  }
  index.exact = {tree};
  return index;
}

std::string with_table(const Index& index, size_t* largest_part = nullptr) {
  Index head = index;
  for (Item& item : head.items) item = {item.key, item.path, item.dtype, item.shape};
  std::string bytes;
  write_large_index(
      head, [&](const auto& visit) { std::ranges::for_each(index.items, visit); },
      [&](std::string_view part) {
        bytes += part;
        if (largest_part) *largest_part = std::max(*largest_part, part.size());
      });
  return bytes;
}

// Reads and checks all of an index, as the ranks of a load do between them.
Index read_by_table(std::string_view bytes) {
  const ByteRange file(bytes);
  const std::optional<std::string> directory = read_table_directory(file);
  if (!directory) return decode_index(bytes);
  Index index;
  const ChunkTable table(*directory, index);
  for (int block = 0; block < table.blocks(); ++block) table.check_block(file, block);
  for (int i = 0; i < std::ssize(index.items); ++i) {
    index.items[i].chunks = table.read_chunks(file, i, index.items[i]);
  }
  return index;
}

std::string records_of(const Index& index) {
  std::string text;
  for (const Item& item : index.items) {
    for_each_record(item, [&](const Box& box, const Location& at) {
      text += item.key + to_text(box) + index.files[at.file] + to_text(Shape{at.offset, at.length});
    });
  }
  return text;
}

TEST(ChunkTable, IsStreamedAndSaysWhatThePickleSays) {
  const Index index = index_of_elements(70, 1000);
  size_t largest_part = 0;
  std::string bytes = with_table(index, &largest_part);
  ASSERT_GT(bytes.size(), 5U << 20) << "It must have several blocks.";
  EXPECT_LT(largest_part, 2U << 20);
  ASSERT_TRUE(read_table_directory(ByteRange(std::string_view(bytes))));
  EXPECT_TRUE(records_of(read_by_table(bytes)) == records_of(index));
  EXPECT_TRUE(records_of(decode_index(bytes)) == records_of(index));
  bytes[(4 << 20) + 10] ^= 1;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "CRC32", [&] { read_by_table(bytes); }));
}

TEST(ChunkTable, AnyFlippedBitOrTruncationIsCorrupt) {
  const std::string intact = with_table(index_of_elements(2, 3));
  for (size_t i = 0; i < intact.size(); ++i) {
    std::string bytes = intact;
    bytes[i] = static_cast<char>(bytes[i] ^ 1 << i % 8);
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { read_by_table(bytes); })) << i;
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { read_by_table(intact.substr(0, i)); })) << i;
  }
}

TEST(ChunkTable, DamageBehindARightChecksumThrowsOnlyErrors) {
  const std::string intact = with_table(index_of_elements(2, 3));
  const size_t end = intact.size() - kTrailerBytes;
  int refused = 0;
  for (size_t bit = (end - 120) * 8; bit < end * 8; ++bit) {
    std::string bytes = intact.substr(0, end);
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
    const uint32_t crc = crc32(bytes);
    put_number(bytes += kTrailerMagic, crc, 4);
    refused += outcome_of([&] { read_by_table(bytes); }) != "no error";
  }
  EXPECT_GT(refused, 500);
}

TEST(ChunkTable, RefusesChunksAndFilesOutOfBounds) {
  Index index = index_of_elements(1, 3);
  index.items[1].chunks[2].box.size[0] = 2;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "malformed", [&] { read_by_table(with_table(index)); }));
  index = index_of_elements(1, 3);
  index.files[0] = "../other";
  EXPECT_TRUE(fails(ErrorKind::corrupt, "outside", [&] { read_by_table(with_table(index)); }));
}

TEST(ChunkLookup, AMemberLearnsOnlyOfItsChunksAndOfDamageToWhatItWants) {
  Index stored = index_of_elements(3, 6);
  stored.items[2].chunks.pop_back();
  stored.items[3].chunks.pop_back();
  Index head = stored;
  for (Item& item : head.items) item.chunks.clear();
  const SavedState saved = saved_state(head, [](const Item&) { return std::nullopt; });
  const TensorSpec middle{byte_dtype(), {6}, {}, true, {{{2}, {{{Shape{2}, Shape{2}}, Shape{0}}}}}};
  const TensorRef first{0};
  const TensorRef second{1};
  const auto queries =
      chunk_queries(head, saved, {{}, {middle, middle}}, {{&first, 0}, {&second, 1}}, 1);
  const auto damaged = accept_answers(
      head, answer_queries(head, queries, [&](int item) { return stored.items[item].chunks; }));
  ASSERT_EQ(head.items[1].chunks.size(), 2U);
  EXPECT_EQ(head.items[1].chunks[1].location.offset, int64_t{3} << 33);
  ASSERT_EQ(damaged.size(), 1U);
  EXPECT_STREQ(damaged.at(2).what(), "the 5 saved chunks of '2' do not tile its shape [6]");
}

}  // namespace
}  // namespace shardproof::detail
