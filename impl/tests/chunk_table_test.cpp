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

// Reads and checks all of an index, as the ranks of a load do between them.
Index read_by_table(std::string_view bytes) {
  const ByteRange file(bytes);
  const std::optional<std::string> directory = read_table_directory(file);
  if (!directory) return decode_index(bytes);
  Catalog catalog;
  const ChunkTable table(*directory, catalog);
  for (int block = 0; block < table.blocks(); ++block) table.check_block(file, block);
  Index index{catalog.files, {}, catalog.tree};
  const SavedState saved = saved_state(catalog, [](const Item&) { return std::nullopt; });
  if (!saved.unreadable.empty()) throw Error(saved.unreadable[0]);
  for (int i = 0; i < saved.items.size(); ++i) {
    Item& item = index.items.emplace_back(saved.item(i));
    if (item.dtype && table.has_lists()) {
      item.chunks = table.read_chunks(file, i, item.shape);
      continue;
    }
    for (int shard = 0; shard < std::ssize(saved.manifest.tensors[i].shards); ++shard) {
      item.chunks.push_back(saved.chunk(i, shard));
    }
  }
  return index;
}

// Returns an index's bytes with a change to all but the trailer, which is then put right.
std::string edited(std::string bytes, const std::function<void(std::string&)>& edit) {
  bytes.resize(bytes.size() - kTrailerBytes);
  edit(bytes);
  const uint32_t crc = crc32(bytes);
  put_number(bytes += kTrailerMagic, crc, 4);
  return bytes;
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

class Table : public testing::TestWithParam<ChunksIn> {};
INSTANTIATE_TEST_SUITE_P(Chunks, Table, testing::Values(ChunksIn::directory, ChunksIn::lists));

TEST_P(Table, IsStreamedAndSaysWhatThePickleSays) {
  Index index = index_of_elements(70, 1000);
  index.items.push_back({"scalar", {}, dtype_named("float64"), {}, {{{}, {1, 2, 300}}}});
  index.items.push_back({"empty", {}, byte_dtype(), {3, 0}});
  index.exact->skeleton.as<TreeSpec::Dict>().emplace_back(
      "more", TreeSpec::List{TreeSpec::Tuple{71, TreeSpec::Dict()}, 72});
  index.exact->ties = {{{1, 0}, {2, 0}}};
  size_t largest_part = 0;
  std::string bytes;
  write_index(
      index, [&](const auto& visit) { std::ranges::for_each(index.items, visit); }, GetParam(),
      [&](std::string_view part) {
        bytes += part;
        largest_part = std::max(largest_part, part.size());
      });
  ASSERT_GT(bytes.size(), 5U << 20) << "It must have several blocks.";
  EXPECT_LT(largest_part, 2U << 20);
  ASSERT_TRUE(read_table_directory(ByteRange(std::string_view(bytes))));
  for (const Index& read : {read_by_table(bytes), decode_index(bytes)}) {
    EXPECT_TRUE(records_of(read) == records_of(index));
    EXPECT_EQ(encode_tree(read.exact->skeleton), encode_tree(index.exact->skeleton));
    EXPECT_EQ(read.exact->ties, index.exact->ties);
  }
  bytes[(4 << 20) + 10] ^= 1;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "CRC32", [&] { read_by_table(bytes); }));
}

TEST_P(Table, AnyFlippedBitOrTruncationIsCorrupt) {
  const std::string intact = encode(index_of_elements(2, 3), GetParam());
  for (size_t i = 0; i < intact.size(); ++i) {
    std::string bytes = intact;
    bytes[i] = static_cast<char>(bytes[i] ^ 1 << i % 8);
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { read_by_table(bytes); })) << i;
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { read_by_table(intact.substr(0, i)); })) << i;
  }
}

TEST_P(Table, DamageBehindARightChecksumThrowsOnlyErrors) {
  const std::string intact = encode(index_of_elements(2, 3), GetParam());
  int refused = 0;
  for (size_t bit = 0; bit < size_t{120} * 8; ++bit) {
    const std::string bytes = edited(intact, [&](std::string& rest) {
      char& byte = rest[rest.size() - 1 - bit / 8];
      byte = static_cast<char>(byte ^ 1 << bit % 8);
    });
    refused += outcome_of([&] { read_by_table(bytes); }) != "no error";
  }
  EXPECT_GT(refused, 300);
}

TEST_P(Table, RefusesChunksAndFilesOutOfBounds) {
  Index index = index_of_elements(1, 3);
  const auto reading = [&] { read_by_table(encode(index, GetParam())); };
  index.items[1].chunks[2].box.size[0] = 2;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "malformed", reading));
  index = index_of_elements(1, 3);
  index.files[0] = "../other";
  EXPECT_TRUE(fails(ErrorKind::corrupt, "outside", reading));
}

TEST_P(Table, WhatALaterReleaseWroteIsUnsupported) {
  const std::string intact = encode(index_of_elements(1, 3), GetParam());
  const size_t directory = intact.size() - read_table_directory(ByteRange(intact))->size();
  const auto reading = [&](const std::function<void(std::string&)>& edit) {
    return [=] { read_by_table(edited(intact, edit)); };
  };
  EXPECT_TRUE(fails(ErrorKind::unsupported, "format version 2",
                    reading([&](std::string& bytes) { bytes[directory] = 2; })));
  EXPECT_TRUE(fails(ErrorKind::unsupported, "'1' has the unknown dtype qint8",
                    reading([](std::string& bytes) { bytes[bytes.rfind("uint8")] = 'q'; })));
}

TEST_P(Table, GivesWayToAPickleThatWasEdited) {
  const std::string bytes = edited(encode(index_of_elements(1, 3), GetParam()),
                                   [](std::string& rest) { rest[rest.find("__1_0") + 2] = '7'; });
  EXPECT_EQ(read_by_table(bytes).files.at(0), "__7_0.distcp");
}

TEST(ChunkLookup, AMemberLearnsOnlyOfItsChunksAndOfDamageToWhatItWants) {
  Index stored = index_of_elements(3, 6);
  stored.items[2].chunks.pop_back();
  stored.items[3].chunks.pop_back();
  Index head = stored;
  for (Item& item : head.items) item.chunks.clear();
  SavedState saved = saved_state(catalog_of(head), [](const Item&) { return std::nullopt; });
  const TensorSpec middle{byte_dtype(), {6}, {}, true, {{{2}, {{{Shape{2}, Shape{2}}, Shape{0}}}}}};
  const TensorRef first{1};
  const TensorRef second{2};
  const auto queries = chunk_queries(saved, {{}, {middle, middle}}, {{&first, 0}, {&second, 1}}, 1);
  const auto damaged = accept_answers(
      saved, answer_queries(saved, queries, [&](int item) { return stored.items[item].chunks; }));
  ASSERT_EQ(saved.manifest.tensors[1].shards.size(), 2U);
  EXPECT_EQ(saved.location(1, 1).offset, int64_t{3} << 33);
  ASSERT_EQ(damaged.size(), 1U);
  EXPECT_STREQ(damaged.at(2).what(), "the 5 saved chunks of '2' do not tile its shape [6]");
}

}  // namespace
}  // namespace shardproof::detail
