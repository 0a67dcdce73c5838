#include <gtest/gtest.h>

#include <limits>
#include <set>

#include "formats/pickle/torch_pickle.h"
#include "plan/manifest.h"
#include "tests/expect_error.h"

namespace shardproof::detail {
namespace {

using namespace std::string_literals;

TreeSpec sample() {
  using Limits = std::numeric_limits<int64_t>;
  return TreeSpec::Dict{
      {"integers", TreeSpec::List{0, 255, 256, -1, int64_t{1} << 31, Limits::min(), Limits::max()}},
      {25, TreeSpec::Tuple{-0.0, std::numeric_limits<double>::quiet_NaN(), true, None{}}},
      {"nul\0é"s, Bytes{"\0\x7f\x80\xff"s}},
      {"empty", TreeSpec::List{TreeSpec::Dict(), TreeSpec::Tuple(), Bytes{}, ""s}}};
}

std::string pickled(const TreeSpec& tree, const std::vector<StoredTensor>& tensors = {}) {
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
        pickled(TreeSpec::Tuple{TensorRef{0}, TensorRef{0}}, {{&dtype, "7", {2, 3}, {3, 1}}}));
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

TEST(Pickle, CarriesWhatItDoesNotModel) {
  const std::pair<std::string, std::string> objects[] = {
      {"fractions.Fraction", "cfractions\nFraction\nK\1K\3\x86R"},
      {"builtins.int", "\x8a\x09yyyyyyyyy"},
      {"builtins.set", "\x8f(K\1K\2\x90"},
      {"builtins.dict", "}K\1K\2\x86Ns"},
      {"m.Filled", "cm\nFilled\n)\x81(K\1K\2e}X\1\0\0\0aK\3sb"s},
      {"m.Keywords", "cm\nKeywords\n)}X\1\0\0\0aK\3s\x92"s}};
  std::set<std::string> pickles;
  for (const auto& [type, body] : objects) {
    const TreeSpec alone = unpickled("\x80\x04" + body + ".").tree;
    EXPECT_EQ(alone.as<Opaque>().type, type);
    const TreeSpec inside = unpickled(pickled(TreeSpec::Tuple{1, alone, alone})).tree;
    EXPECT_EQ(inside.at(2).as<Opaque>(), alone.as<Opaque>()) << type;
    pickles.insert(alone.as<Opaque>().pickle);
  }
  EXPECT_EQ(pickles.size(), std::size(objects));
}

TEST(Pickle, AValueThatHoldsItselfIsOpaque) {
  const TreeSpec list = unpickled("\x80\x02]q\7h\7a."s).tree;
  EXPECT_EQ(list.as<Opaque>().pickle, "\x80\x02]q\0(h\0e."s);
}

TEST(Pickle, KeepsACycleThroughATupleOrASet) {
  const std::string cycles[] = {
      "]q\0h\0\x85q\1a0h\1"s,  // t = ([],); t[0].append(t)
      "c__builtin__\nset\nq\0]cm\nC\n)\x81q\1h\0]h\1a\x85Rq\2ba\x85R0h\2"s};  // {c}, c's state
  for (const std::string& body : cycles) {
    const TreeSpec value = unpickled("\x80\x02" + body + ".").tree;
    EXPECT_EQ(unpickled(pickled(value)).tree.as<Opaque>(), value.as<Opaque>());
  }
}

TEST(Pickle, RefusesAnObjectWhoseStateWouldBeLost) {
  EXPECT_TRUE(fails(ErrorKind::unsupported, "separate call", [] {
    unpickled(
        "\x80\x02"
        "cm\nC\n)\x81q\0cm\nset_state\nh\0K\1\x86R0."s);
  }));
}

TEST(Pickle, RenumbersTheStoragesOfOpaqueValues) {
  const auto holder_of = [](const std::string& storage) {
    PickleWriter out;
    out.call("m", "Holder",
             [&] { write_value(out, TensorRef{0}, {{byte_dtype(), storage, {1}, {1}}}); });
    return out.finish();
  };
  const auto read = [](const std::string& bytes) {
    Pickle pickle(bytes);
    return read_value(pickle, pickle.root(),
                      [](std::string_view name) { return "storage " + std::string(name); })
        .tree;
  };
  const TreeSpec pair = TreeSpec::Tuple{TensorRef{0}, read(holder_of("8")), read(holder_of("9"))};
  PickleWriter out;
  EXPECT_EQ(write_value(out, pair, {{byte_dtype(), "0", {1}, {1}}}),
            (std::vector<std::string_view>{"storage 8", "storage 9"}));
  EXPECT_EQ(read(out.finish()).at(2).as<Opaque>().storages.at(0), "storage 2");
}

TEST(Pickle, RefusesAnOpaqueValueThatIsNoPickle) {
  EXPECT_TRUE(fails(ErrorKind::unsupported, "an opaque Mine cannot be saved",
                    [] { pickled(Opaque{"Mine", "text"}); }));
}

TEST(Pickle, StopsAtDeepNestingAndRunawaySharing) {
  const std::string deep = "\x80\x02N" + std::string(100'000, '\x85') + ".";
  EXPECT_TRUE(fails(ErrorKind::unsupported, "nested more than", [&] { unpickled(deep); }));
  std::string doubling = "\x80\x02N";
  for (int i = 0; i < 60; ++i) doubling += "q\0h\0\x86"s;
  EXPECT_TRUE(fails(ErrorKind::corrupt, "proportion", [&] { unpickled(doubling + "."); }));
}

}  // namespace
}  // namespace shardproof::detail
