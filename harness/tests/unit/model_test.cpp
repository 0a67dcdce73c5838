// Tests the model's shard arithmetic and generated values against brute force and known answers.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "explore/rng.h"
#include "model/generator.h"
#include "model/model.h"
#include "model/number.h"
#include "protocol/constants.h"
#include "scenario/notation.h"
#include "scenario/scenario.h"

namespace harness {
namespace {

std::vector<int64_t> positions(const Region& region, const Shape& shape, int64_t first = 0) {
  std::vector<int64_t> held;
  region.for_each_stretch(shape, first, region.volume() - first, [&](int64_t at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) held.push_back(at + i);
  });
  return held;
}

Topology mesh_of(const Shape& mesh) {
  return Topology().changed(
      {.ranks = Bounded<1, limits::kRanks>{numel(mesh)}, .mesh = Located<Shape>{mesh}});
}

using Cuts = std::vector<std::vector<int64_t>>;

Cuts cuts(int64_t length, const Shape& mesh, const std::string& text) {
  const Layout layout = parse_layout({.kind = TomlValue::Kind::text, .text = text});
  Cuts all;
  for (const int rank : mesh_of(mesh).members) {
    all.push_back(positions(shard({length}, layout, mesh_of(mesh), rank).regions[0], {length}));
  }
  return all;
}

TEST(Sharding, CutsAsDTensorDoes) {
  EXPECT_EQ(cuts(5, {4}, "shard(0)"), (Cuts{{0, 1}, {2, 3}, {4}, {}}));
  EXPECT_EQ(cuts(5, {4}, "flat"), (Cuts{{0, 1}, {2, 3}, {4}, {}}));
  EXPECT_EQ(cuts(10, {2, 2}, "shard(0), shard(0)"), (Cuts{{0, 1, 2}, {3, 4}, {5, 6, 7}, {8, 9}}));
  EXPECT_EQ(cuts(8, {2}, "strided(0, 2)"), (Cuts{{0, 1, 4, 5}, {2, 3, 6, 7}}));
  EXPECT_EQ(cuts(7, {3, 2}, "strided(0, 2), shard(0)"), (Cuts{{0, 1}, {4}, {2, 3}, {5}, {}, {6}}));
}

TEST(Sharding, RandomLayoutsCoverEachElementOncePerCopy) {
  Rng rng(1);
  const auto below = [&](int limit) { return static_cast<int>(rng.below(limit)); };
  for (int trial = 0; trial < 2000; ++trial) {
    Shape shape(1 + below(3));
    Shape mesh(1 + below(3));
    for (int64_t& size : shape) size = below(9);
    Layout layout{.kind = Layout::Kind::mesh};
    int64_t copies = 1;
    for (int64_t& size : mesh) {
      size = 1 + below(3);
      const auto kind = static_cast<Placement::Kind>(below(4));
      layout.placements.push_back({kind, below(static_cast<int>(shape.size())),
                                   kind == Placement::Kind::strided ? 1 + below(4) : 1});
      copies *= kind < Placement::Kind::shard ? size : 1;
    }
    std::vector<int64_t> holders(numel(shape));
    for (const int rank : mesh_of(mesh).members) {
      const Region region = shard(shape, layout, mesh_of(mesh), rank).regions[0];
      std::vector<int64_t> brute_force;
      for (int64_t i = 0; i < numel(shape); ++i) {
        if (region.contains(unravel(i, shape))) brute_force.push_back(i);
      }
      ASSERT_EQ(positions(region, shape), brute_force) << trial;
      const int64_t half = region.volume() / 2;
      ASSERT_EQ(positions(region, shape, half),
                std::vector(brute_force.begin() + half, brute_force.end()));
      for (const int64_t position : brute_force) ++holders[position];
    }
    ASSERT_EQ(holders, std::vector<int64_t>(numel(shape), copies)) << trial;
  }
}

TEST(Generator, GenerationsDifferInEveryElementAndAvoidSpecialValues) {
  constexpr int64_t kCount = 3001;
  for (const std::string& name : dtype_names()) {
    const DType& dtype = *find_dtype(name);
    const int generations = name == "bool" ? 2 : 32;
    std::vector<std::set<std::string>> seen(kCount);
    for (uint64_t generation = 0; std::cmp_less(generation, generations); ++generation) {
      const ContentPtr content =
          generated_content({kCount}, &dtype, {7, generation % 3, generation});
      const std::string bytes = content->bytes(0, kCount);
      ASSERT_EQ(content->bytes(3, 10), bytes.substr(3 * dtype.size, 10 * dtype.size)) << name;
      for (int64_t i = 0; i < kCount; ++i) {
        const std::string element = bytes.substr(i * dtype.size, dtype.size);
        const long double value = decode(dtype, element.data()).real;
        ASSERT_TRUE(seen[i].insert(element).second) << name;
        ASSERT_NE(element, std::string(dtype.size, static_cast<char>(kPoison))) << name;
        ASSERT_TRUE(name == "bool" ? value <= 1 : std::isfinite(value) && value != 0) << name;
      }
    }
  }
}

TEST(Generator, CoversEachWideDtypesRange) {
  // For each dtype, some value's magnitude must be below the first bound, and some above the
  // second.
  const std::map<std::string, std::pair<long double, long double>> ranges = {
      {"float16", {1e-3, 1e4}},     {"bfloat16", {1e-36, 1e36}}, {"float32", {1e-36, 1e36}},
      {"float64", {1e-300, 1e300}}, {"int32", {1e7, 2e9}},       {"int64", {1e17, 9e18}}};
  for (const auto& [name, range] : ranges) {
    const DType& dtype = *find_dtype(name);
    const ContentPtr content = generated_content({4000}, &dtype, {.path = 7});
    std::set<long double> magnitudes;
    std::set<bool> signs;
    for (int64_t i = 0; i < 4000; ++i) {
      const long double value = decode(dtype, content->bytes(i, 1).data()).real;
      magnitudes.insert(std::abs(value));
      signs.insert(value < 0);
    }
    EXPECT_LT(*magnitudes.begin(), range.first) << name;
    EXPECT_GT(*magnitudes.rbegin(), range.second) << name;
    EXPECT_EQ(signs.size(), 2) << name;
  }
}

TEST(Generator, LongReadsAgreeWithSingleElements) {
  for (const std::string& name : dtype_names()) {
    const ContentPtr content =
        generated_content({300}, find_dtype(name), {.path = 5, .generation = 3});
    std::string singly;
    for (int64_t i = 3; i < 300; ++i) singly += content->bytes(i, 1);
    EXPECT_EQ(content->bytes(3, 297), singly) << name;
  }
}

TEST(Generator, TermsSumExactly) {
  for (const char* name : {"bfloat16", "float16", "float32"}) {
    const DType& dtype = *find_dtype(name);
    std::vector<ContentPtr> terms;
    terms.reserve(7);
    for (uint64_t term = 0; term < 7; ++term) {
      terms.push_back(generated_term({500}, &dtype, {term, 0, 0}, 7));
    }
    for (int64_t i = 0; i < 500; ++i) {
      long double exact = 0;
      for (const ContentPtr& term : terms) exact += decode(dtype, term->bytes(i, 1).data()).real;
      ASSERT_EQ(decode(dtype, sum_content(terms)->bytes(i, 1).data()).real, exact) << name;
    }
  }
}

std::optional<uint64_t> bits_of(const char* dtype, long double value) {
  uint64_t bits = 0;
  const bool defined = encode(*find_dtype(dtype), {value}, reinterpret_cast<char*>(&bits));
  return defined ? std::optional(bits) : std::nullopt;
}

TEST(Number, RoundsToNearestEven) {
  EXPECT_EQ(bits_of("float16", 1 + 0x1p-11), 0x3C00);
  EXPECT_EQ(bits_of("float16", 1 + 0x3p-11), 0x3C02);
  EXPECT_EQ(bits_of("float16", 0x1p-24), 1);
  EXPECT_EQ(bits_of("float16", 65520), 0x7C00);
  EXPECT_EQ(bits_of("bfloat16", -0.1), 0xBDCD);
  EXPECT_EQ(bits_of("float8_e4m3fn", 448), 0x7E);
  EXPECT_EQ(bits_of("float8_e4m3fnuz", 1), 0x40);
  EXPECT_EQ(bits_of("int8", -1.9), 0xFF);
  EXPECT_EQ(bits_of("float8_e4m3fn", 500), std::nullopt);
  EXPECT_EQ(bits_of("uint8", -1), std::nullopt);
}

TEST(Number, EveryNarrowFloatSurvivesARoundTrip) {
  for (const std::string& name : dtype_names()) {
    const DType& dtype = *find_dtype(name);
    if (dtype.size > 2 || dtype.exponent_bits == 0) continue;
    for (uint64_t bits = 0; bits >> (8 * dtype.size) == 0; ++bits) {
      const long double value = decode(dtype, reinterpret_cast<const char*>(&bits)).real;
      if (std::isnan(value)) continue;
      ASSERT_EQ(bits_of(name.c_str(), value), bits) << name;
    }
  }
}

TEST(Blank, DiffersFromAllThatAPathHasHeld) {
  std::string given = "0";
  for (int i = 1; i < 2000; ++i) given += ", " + std::to_string(32 + i % 32);
  const Case scenario = Scenario("t/n", R"(
    description = "d"
    step = [{ op = "blank", from = "s", into = "a" }, { op = "blank", from = "a", into = "b" }]
    [state.s]
    lr = 0.5
    nothing = { none = true }
    empty = []
    flags = { tensor = [99], dtype = "bool" }
    given = { tensor = [2000], dtype = "uint8", values = [)" +
                                            given + "] }")
                            .make_case(0);
  Model model(scenario, {});
  model.advance();
  model.advance();
  for (const auto& [older, newer] : {std::pair("s", "a"), {"a", "b"}, {"s", "b"}}) {
    const State& before = *model.find(0, older);
    const State& after = *model.find(1, newer);
    for_each_leaf(before.tree, [&, adjacent = *older != 's' || *newer != 'b'](
                                   const std::string& path, const Node& leaf) {
      const Node& other = *find_path(after.tree, path);
      if (!leaf.is_tensor()) {
        EXPECT_FALSE(same(leaf, other)) << path;
      } else if (adjacent || path != "flags") {
        for (int64_t i = 0; i < numel(before.tensor(leaf).shape); ++i) {
          ASSERT_NE(before.tensor(leaf).content->bytes(i, 1),
                    after.tensor(other).content->bytes(i, 1))
              << path;
        }
      }
    });
  }
}

}  // namespace
}  // namespace harness
