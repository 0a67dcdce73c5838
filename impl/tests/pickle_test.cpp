#include <gtest/gtest.h>

#include <limits>

#include "format/torch_pickle.h"
#include "state/manifest.h"
#include "tests/expect_error.h"

namespace shardproof::detail {
namespace {

using namespace std::string_literals;

Outline sample() {
  using Limits = std::numeric_limits<int64_t>;
  return Outline::Dict{
      {"integers", Outline::List{0, 255, 256, -1, int64_t{1} << 31, Limits::min(), Limits::max()}},
      {25, Outline::Tuple{-0.0, std::numeric_limits<double>::quiet_NaN(), true, None{}}},
      {"nul\0é"s, Bytes{"\0\x7f\x80\xff"s}},
      {"empty", Outline::List{Outline::Dict(), Outline::Tuple(), Bytes{}, ""s}}};
}

std::string pickled(const Outline& tree, const std::vector<StoredTensor>& tensors = {}) {
  PickleWriter out;
  write_value(out, tree, tensors);
  return out.finish();
}

StoredValue unpickled(std::string_view bytes) {
  Pickle pickle(bytes);
  return read_value(pickle, pickle.root());
}

TEST(Pickle, KeepsTypesAndBits) {
  EXPECT_EQ(encode(Manifest{unpickled(pickled(sample())).tree}), encode(Manifest{sample()}));
}

TEST(Pickle, KeepsTensorsOfEveryDtypeAndTheirTies) {
  for (const DtypeInfo& dtype : all_dtypes()) {
    const StoredValue value = unpickled(
        pickled(Outline::Tuple{TensorRef{0}, TensorRef{0}}, {{&dtype, "7", {2, 3}, {3, 1}}}));
    ASSERT_EQ(value.tensors.size(), 1U);
    EXPECT_EQ(value.tensors[0].dtype, &dtype);
    EXPECT_EQ(value.tensors[0].storage, "7");
    EXPECT_EQ(value.tensors[0].size, (Shape{2, 3}));
  }
}

TEST(Pickle, RefusesEveryTruncation) {
  const std::string bytes = pickled(sample());
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_TRUE(fails(ErrorKind::corrupt, "", [&] { unpickled(bytes.substr(0, size)); })) << size;
  }
}

TEST(Pickle, NamesWhatItDoesNotModel) {
  PickleWriter out;
  out.call("fractions", "Fraction", [&] { out.integer(1); });
  EXPECT_TRUE(
      fails(ErrorKind::unsupported, "fractions.Fraction", [&] { unpickled(out.finish()); }));
  EXPECT_TRUE(
      fails(ErrorKind::unsupported, "64 bits", [] { unpickled("\x80\x02\x8a\x09yyyyyyyyy."); }));
}

TEST(Pickle, StopsAtCyclesAndRunawaySharing) {
  EXPECT_TRUE(fails(ErrorKind::unsupported, "nesting", [] { unpickled("\x80\x02]q\0h\0a."s); }));
  std::string doubling = "\x80\x02N";
  for (int i = 0; i < 60; ++i) doubling += "q\0h\0\x86"s;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "proportion", [&] { unpickled(doubling + "."); }));
}

}  // namespace
}  // namespace shardproof::detail
