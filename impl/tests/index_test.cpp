#include "formats/dcp/index.h"

#include <gtest/gtest.h>

#include "base/crc32.h"
#include "base/little_endian.h"
#include "checkpoint/saved_state.h"
#include "tests/expect_error.h"

namespace shardproof::detail {
namespace {

Index sample_index(bool exact) {
  Index index{{"__0_0.distcp"}};
  index.items.push_back({"a.1", {"a", 1}, dtype_named("uint16"), {4}});
  index.items[0].chunks = {{{Shape{0}, Shape{3}}, {0, 0, 500}},
                           {{Shape{3}, Shape{1}}, {0, int64_t{5} << 30, 500}}};
  index.items.push_back({.key = "b", .path = {"b"}, .location = {0, 500, 300}});
  if (exact) {
    index.exact = {TreeSpec::Dict{{"a", TreeSpec::Dict{{1, 0}}}, {"b", 1}}, {{{0, 0}, {1, 2}}}};
  }
  return index;
}

SavedState without_objects(const Index& index) {
  return saved_state(catalog_of(index), [](const Item&) { return std::nullopt; });
}

TEST(Index, ReadsBackWhatWasWritten) {
  const Index plain = decode_index(encode(sample_index(false)));
  EXPECT_EQ(encode(plain), encode(sample_index(false)));
  EXPECT_EQ(plain.items[0].chunks[1].location.offset, int64_t{5} << 30);
  const Index exact = decode_index(encode(sample_index(true)));
  EXPECT_EQ(exact.exact->ties, sample_index(true).exact->ties);
  EXPECT_TRUE(without_objects(exact).manifest.tree.at("a").get_if<TreeSpec::Dict>());
}

TEST(Index, AGapInAListWasAnEmptyDict) {
  const Index index = sample_index(false);
  const SavedState saved = without_objects(index);
  const auto& list = saved.manifest.tree.at("a").as<TreeSpec::List>();
  ASSERT_EQ(list.size(), 2U);
  EXPECT_TRUE(list[0].as<TreeSpec::Dict>().empty());
}

TEST(Index, AnyFlippedBitOrTruncationIsCorrupt) {
  const std::string intact = encode(sample_index(true));
  for (size_t i = 0; i < intact.size(); ++i) {
    std::string bytes = intact;
    bytes[i] = static_cast<char>(bytes[i] ^ 1 << i % 8);
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { decode_index(bytes); })) << i;
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { decode_index(intact.substr(0, i)); })) << i;
  }
}

TEST(Index, DamageWithoutAChecksumThrowsOnlyErrors) {
  const std::string intact = encode(sample_index(false));
  int refused = 0;
  for (size_t bit = 0; bit < intact.size() * 8; ++bit) {
    std::string bytes = intact;
    bytes[bit / 8] = static_cast<char>(bytes[bit / 8] ^ 1 << bit % 8);
    refused += outcome_of([&] { without_objects(decode_index(bytes)); }) != "no error";
  }
  EXPECT_GT(refused, 1000);
}

TEST(Index, ANewerVersionSaysSo) {
  std::string bytes = encode(sample_index(true));
  bytes.resize(bytes.size() - kTrailerBytes);
  bytes[bytes.find("K\1", bytes.find("version")) + 1] = 2;
  const uint32_t crc = crc32(bytes);
  bytes += kTrailerMagic;
  put_number(bytes, crc, 4);
  EXPECT_TRUE(fails(ErrorKind::unsupported, "format version 2", [&] { decode_index(bytes); }));
}

TEST(Index, RefusesFilesOutsideTheFolder) {
  Index index = sample_index(false);
  index.files[0] = "sub/../../other";
  const Index read = decode_index(encode(index));
  EXPECT_TRUE(read.files.empty());
  EXPECT_TRUE(fails(ErrorKind::corrupt, "outside", [&] { throw Error(*read.items[0].error); }));
}

TEST(Index, ChunksMustTileAndBeReadable) {
  Index index = sample_index(false);
  const auto check = [&] {
    ErrorCollector errors;
    const TensorRef first{0};
    std::vector<Pairing> pairings{{&first, 0}};
    refuse_damaged(without_objects(index), pairings, errors);
    errors.throw_if_any();
  };
  EXPECT_EQ(outcome_of(check), "no error");
  index.items[0].chunks.pop_back();
  EXPECT_TRUE(fails(ErrorKind::corrupt, "do not tile", check));
  index.items[0].chunks[0].location.file = -1;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "'a.1' [0:3] is missing from the index", check));
}

}  // namespace
}  // namespace shardproof::detail
