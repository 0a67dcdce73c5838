// Tests matching and copy plans, on manifests alone.
#include <gtest/gtest.h>

#include <algorithm>

#include "plan/copy_plan.h"
#include "tests/expect_error.h"
#include "tests/random_boxes.h"

namespace shardproof::detail {
namespace {

using Dict = TreeSpec::Dict;
using List = TreeSpec::List;
using Tuple = TreeSpec::Tuple;

// Tensors 0 and 1 are alike, 2 has another shape and 3 another dtype.
Manifest manifest_of(TreeSpec tree) {
  const Dtype real = dtype_named("float32");
  return {std::move(tree),
          {TensorSpec::plain(real, {2}), TensorSpec::plain(real, {2}), TensorSpec::plain(real, {3}),
           TensorSpec::plain(dtype_named("int32"), {2})}};
}

TreeSpec tensor(int id = 0) {
  return TensorRef{id};
}

TreeSpec under_k(TreeSpec node) {
  return Dict{{"k", std::move(node)}};
}

std::string match_outcome(TreeSpec source, TreeSpec target, MatchRules rules = {}) {
  return outcome_of([&] {
    ErrorCollector errors;
    Manifest wanted = manifest_of(std::move(target));
    const Match found = match(manifest_of(std::move(source)), wanted, rules, errors);
    check_unexpected_keys(encode(found.unmatched), errors);
    errors.throw_if_any();
  });
}

TEST(Match, GivesEachDifferenceItsKind) {
  const TreeSpec tensors = List{tensor(0), tensor(1)};
  const struct {
    TreeSpec source;
    TreeSpec target;
    const char* outcome;
  } cases[] = {
      {tensors, Tuple{tensor(0), tensor(1)}, "no error"},
      {1.5, List{1, 2}, "no error"},
      {Dict{{25, 1}}, Dict{{"25", 1}}, "missing_key"},
      {List(), tensors, "missing_key"},
      {tensors, List(), "unexpected_key"},
      {tensors, List{1, 2}, "missing_key"},
      {Dict{{"a", 1}}, List(), "missing_key"},
      {1, Dict(), "unexpected_key"},
      {Dict(), 1, "missing_key"},
      {tensor(), None{}, "dtype_mismatch"},
      {tensor(3), tensor(0), "dtype_mismatch: 'k' is int32 in the source, but float32"},
      {List{tensor(3), tensor(2)}, tensors, "shape_mismatch: 'k/1' has shape [3]"},
  };
  for (const auto& [source, target, expected] : cases) {
    const std::string outcome = match_outcome(under_k(source), under_k(target));
    EXPECT_TRUE(outcome.starts_with(expected)) << outcome << " instead of " << expected;
  }
  EXPECT_EQ(match_outcome(Dict{{"a", 1}}, Dict{{"b", 1}}, {.strict = false}), "no error");
}

TEST(Match, FlatKeysIgnoreNestingAndEmptyDicts) {
  const TreeSpec source = Dict{{"a.b", 1}, {"c", Dict{{"25", tensor()}}}};
  const TreeSpec target = Dict{{"a", Dict{{"b", 0}}}, {"c", Dict{{25, tensor()}}}, {"d", Dict()}};
  EXPECT_EQ(match_outcome(source, target, {.flat_keys = true}), "no error");
  EXPECT_TRUE(match_outcome(source, Dict{{"a.b", 0}}, {.flat_keys = true})
                  .starts_with("unexpected_key: the source has 'c/25'"));
}

TEST(Match, AKeyIsUnexpectedOnlyIfNoRankWantsIt) {
  const auto outcome = [](const std::vector<Path>& first, const std::vector<Path>& second) {
    ErrorCollector errors;
    check_unexpected_keys(unmatched_by_both(encode(first), encode(second)), errors);
    return outcome_of([&] { errors.throw_if_any(); });
  };
  EXPECT_EQ(outcome({Path{"a"}}, {Path{"b"}}), "no error");
  EXPECT_TRUE(outcome({Path{"a"}}, {Path{"b"}, Path{"a", 1}}).find("'a/1'") != std::string::npos);
  EXPECT_TRUE(outcome({Path{"a", 1}, Path{"c"}}, {Path{"a"}}).find("'a/1'") != std::string::npos);
  EXPECT_EQ(outcome({Path{"a", 1}}, {Path{"a", 2}}), "no error");
}

ShardSpec shard_of(const LocalLayout& layout) {
  return {layout.local_shape, {layout.pieces.begin(), layout.pieces.end()}};
}

// One of two ranks' halves of a tensor of that length.
TensorSpec half_of(int64_t length, int64_t rank, Placement placement = placement::Shard{0}) {
  const LocalLayout layout = mesh_layout({length}, {placement}, {{2}, {rank}});
  return {byte_dtype(), {length}, {}, true, {shard_of(layout)}, layout.role};
}

TEST(TensorSpecs, StoreEachSpecOnceAndChangeOneTensorAtATime) {
  const TensorSpecs given{half_of(4, 0), half_of(4, 1), half_of(4, 0)};
  TensorSpecs specs = TensorSpecs::decode(given.encode());
  specs.push_back(half_of(4, 1));
  EXPECT_EQ(specs.spec_id(0), specs.spec_id(2));
  EXPECT_EQ(specs.spec_id(1), specs.spec_id(3));
  specs.set_device(2, {DeviceId::kMeta});
  EXPECT_TRUE(specs[2].device.is_meta());
  EXPECT_TRUE(specs[0] == half_of(4, 0));
  EXPECT_TRUE(specs[1] == half_of(4, 1));
}

TEST(CopyPlan, RepeatsCopiesAndZerosForEachTensorOfASpec) {
  const TensorSpec plain = TensorSpec::plain(byte_dtype(), {4});
  const TensorSpec later_term = half_of(4, 1, placement::Partial{});
  const Manifest source{{}, {plain, plain, plain, plain}};
  const Manifest target{{}, {half_of(4, 1), later_term, half_of(4, 1), later_term}};
  const TensorRef refs[] = {{3}, {2}, {1}, {0}};
  ErrorCollector errors;
  const CopyPlan plan = plan_copies(
      source, target, {{&refs[0], 0}, {&refs[1], 1}, {&refs[2], 2}, {&refs[3], 3}}, errors);
  ASSERT_EQ(plan.copies.size(), 2U);
  EXPECT_EQ(plan.copies[1].from.tensor, 1);
  EXPECT_EQ(plan.copies[1].from.box, (Box{{2}, {2}}));
  EXPECT_EQ(plan.copies[1].to.tensor, 2);
  ASSERT_EQ(plan.zeros.size(), 2U);
  EXPECT_EQ(plan.zeros[1].tensor, 3);
}

// The global position of each element of each shard.
std::vector<std::vector<int64_t>> contents_of(const TensorSpec& spec) {
  std::vector<std::vector<int64_t>> shards;
  for (const ShardSpec& shard : spec.shards) {
    std::vector<int64_t>& values = shards.emplace_back(volume(shard.size));
    for (const Piece& piece : shard.pieces) {
      const auto global = elements_of(piece.box, spec.shape);
      const auto local = elements_of({piece.local_offset, piece.box.size}, shard.size);
      for (size_t i = 0; i < global.size(); ++i) values[local[i]] = global[i];
    }
  }
  return shards;
}

TEST(CopyPlan, WritesEachElementOnceFromTheRightPlace) {
  int refused = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    const Shape shape = random.shape(1, 3, 1, 8);
    TensorSpec given_spec{byte_dtype(), shape, {}, true};
    TensorSpec wanted_spec = given_spec;
    std::vector<bool> offered(volume(shape));
    for (const Box& box : random.tiling(shape, 20)) {
      if (random.between(0, 30) == 0) continue;
      given_spec.shards.push_back({box.size, {{box, Shape(shape.size(), 0)}}});
      for (int64_t i : elements_of(box, shape)) offered[i] = true;
    }
    const Placement strided =
        placement::Strided{random.between(0, std::ssize(shape) - 1), random.between(1, 3)};
    const LocalLayout layout = mesh_layout(shape, {strided}, {{2}, {random.between(0, 1)}});
    wanted_spec.shards.push_back(shard_of(layout));
    const Manifest source{tensor(), {given_spec}};
    const Manifest target{tensor(), {wanted_spec}};

    ErrorCollector errors;
    const CopyPlan plan = plan_copies(source, target, {{&source.tree.as<TensorRef>(), 0}}, errors);
    const std::vector<int64_t> expected = contents_of(target.tensors[0])[0];
    const bool covered = std::ranges::all_of(expected, [&](int64_t i) { return bool(offered[i]); });
    ASSERT_EQ(errors.has_at_or_before(ErrorKind::shape_mismatch), !covered);
    refused += !covered;
    if (!covered) continue;

    const auto given = contents_of(source.tensors[0]);
    std::vector<int64_t> filled(expected.size(), -1);
    for (size_t copy = 0; copy < plan.copies.size(); ++copy) {
      const auto [from, to] = plan.copies[copy];
      const auto read = elements_of(from.box, source.tensors[0].shards[from.shard].size);
      const auto written = elements_of(to.box, layout.local_shape);
      ASSERT_EQ(from.box.size, to.box.size);
      for (size_t i = 0; i < read.size(); ++i) {
        ASSERT_EQ(std::exchange(filled[written[i]], given[from.shard][read[i]]), -1);
      }
    }
    ASSERT_EQ(filled, expected);
  }
  EXPECT_GT(refused, 30);
}

}  // namespace
}  // namespace shardproof::detail
