// Tests outlines, their merging and the routing of messages, on manifests alone.
#include "plan/merge.h"

#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "checkpoint/writers.h"
#include "plan/router.h"
#include "plan/values.h"
#include "tests/expect_error.h"
#include "tests/random_boxes.h"

namespace shardproof::detail {
namespace merge_test {

using Dict = TreeSpec::Dict;
using Layout = GlobalTensor::Layout;

// Combines up a binomial tree, as Rounds::all_reduce does.
std::string reduce(std::vector<std::string> results, const Rounds::Combine& combine) {
  for (size_t distance = 1; distance < results.size(); distance *= 2) {
    for (size_t i = 0; i + distance < results.size(); i += 2 * distance) {
      results[i] = combine(results[i], results[i + distance]);
    }
  }
  return results[0];
}

std::string outline_of_all(const std::vector<Manifest>& manifests) {
  std::vector<std::string> outlines;
  outlines.reserve(manifests.size());
  for (const Manifest& one : manifests) outlines.push_back(outline_of(one, std::ssize(outlines)));
  return reduce(outlines, combine_outlines);
}

// What the members of a consolidation find out before they touch any data. Member n is rank 10 + n.
struct Merged {
  explicit Merged(const std::vector<Manifest>& manifests) {
    std::vector<int> ranks(manifests.size());
    std::iota(ranks.begin(), ranks.end(), 10);
    state = merge(outline_of_all(manifests), ranks, errors);
    Rounds::Messages boxes;
    for (const Manifest& manifest : manifests) {
      own.emplace_back(state, manifest, std::ssize(boxes));
      boxes.push_back(encode_boxes(own.back(), irregular_tensors(state)));
    }
    tilings.add(state, irregular_tensors(state), boxes, errors);
    outcome = outcome_of([&] {
      errors.throw_if_any();
      std::vector<std::string> offers;
      offers.reserve(own.size());
      for (const OwnLeaves& one : own) {
        offers.push_back(Values(state, one, manifests[one.member], {}).offer({}));
      }
      const Values first(state, own[0], manifests[0], {});
      reduce(offers, [&](auto a, auto b) { return first.combine(a, b); });
    });
  }

  int id(const char* key) const { return state.tree.at(key).as<TensorRef>().id; }
  Layout layout(const char* key) const { return state.global_tensors[id(key)].layout; }

  ErrorCollector errors;
  MergedState state;
  std::vector<OwnLeaves> own;
  Tilings tilings;
  std::string outcome;
};

TreeSpec ref(int id) {
  return TensorRef{id};
}

// Tensors 0 and 1 are alike, and 2 has another shape.
Manifest plain(TreeSpec tree) {
  const TensorSpec spec = TensorSpec::plain(byte_dtype(), {2});
  return {std::move(tree), {spec, spec, TensorSpec::plain(byte_dtype(), {3})}};
}

TensorSpec on_mesh(const Shape& shape, const MeshPlacement& mesh) {
  const LocalLayout layout = mesh_layout(shape, mesh.placements, mesh.position);
  const ShardSpec shard{layout.local_shape, {layout.pieces.begin(), layout.pieces.end()}};
  return {dtype_named("float32"),        shape, {}, true, {shard}, layout.role,
          mesh_shard(mesh, shape.size())};
}

TensorSpec rows(int64_t length, int64_t index, int64_t ranks = 2) {
  return on_mesh({length}, {{placement::Shard{0}}, {Shape{ranks}, Shape{index}}});
}

TensorSpec without_mesh(TensorSpec spec) {
  spec.mesh.reset();
  return spec;
}

TEST(Merge, ReportsTheKindThatPrecedes) {
  const auto outcome = [](const std::vector<TreeSpec>& leaves) {
    std::vector<Manifest> manifests;
    manifests.reserve(leaves.size());
    for (const TreeSpec& leaf : leaves) manifests.push_back(plain(Dict{{"k", leaf}}));
    return Merged(manifests).outcome;
  };
  EXPECT_EQ(outcome({1, 1, 1}), "no error");
  EXPECT_EQ(outcome({0.0, 0.0, -0.0}),
            "replica_mismatch: 'k' is 0.0 on rank 10, but -0.0 on rank 12");
  EXPECT_TRUE(outcome({1, true}).starts_with("replica_mismatch"));
  EXPECT_EQ(outcome({Dict(), Dict(), 1, Dict{{"a", 1}}}),
            "replica_mismatch: 'k' is an empty dict on rank 10, but 1 on rank 12");
  EXPECT_EQ(outcome({Dict(), ref(0), 1}),
            "dtype_mismatch: 'k' is a tensor on rank 11, but 1 on rank 12");
  EXPECT_EQ(outcome({1, ref(0), 1, ref(2)}),
            "shape_mismatch: 'k' has shape [2] on rank 11, but [3] on rank 13");
}

TEST(Merge, KeepsKeysInTheOrderOfTheirFirstMembers) {
  const Merged merged({plain(Dict{{"c", 1}}), plain(Dict{{"a", 1}, {"c", 1}}),
                       plain(Dict{{"d", 1}, {"b", 1}}), plain(Dict{{"e", 1}, {"a", 1}})});
  std::string keys;
  for (const auto& entry : merged.state.tree.as<Dict>()) keys += to_text(entry.first);
  EXPECT_EQ(keys, "cadbe");
}

TEST(Merge, TiesPlainTensorsThatAnyRankTies) {
  const Merged merged(
      {plain(Dict{{"a", ref(0)}, {"b", ref(1)}}), plain(Dict{{"c", ref(0)}, {"b", ref(0)}})});
  EXPECT_EQ(merged.id("b"), merged.id("c"));
  EXPECT_NE(merged.id("a"), merged.id("b"));
}

TEST(Merge, ATensorThatAnotherRankShardsLinksNoPlainOnes) {
  const Manifest sharded{Dict{{"s", ref(0)}}, {{byte_dtype(), {2}, {}, true}}};
  const Merged merged({plain(Dict{{"s", ref(0)}, {"a", ref(0)}, {"b", ref(0)}}),
                       plain(Dict{{"s", ref(0)}, {"c", ref(0)}}), sharded});
  EXPECT_EQ(merged.outcome, "no error");
  EXPECT_EQ(merged.id("a"), merged.id("b"));
  EXPECT_NE(merged.id("a"), merged.id("c"));
  EXPECT_NE(merged.id("a"), merged.id("s"));
}

TEST(Merge, TiesShardedTensorsOnlyIfAllRanksDo) {
  const Merged merged(
      {{Dict{{"a", ref(0)}, {"b", ref(0)}, {"c", ref(0)}}, {rows(4, 0)}},
       {Dict{{"c", ref(1)}, {"b", ref(0)}, {"a", ref(0)}}, {rows(4, 1), rows(4, 1)}}});
  EXPECT_EQ(merged.id("a"), merged.id("b"));
  EXPECT_NE(merged.id("a"), merged.id("c"));
  EXPECT_EQ(merged.own[1].tensors[merged.id("c")], 1);
}

TEST(Merge, TakesALayoutOnTrustOnlyIfItsRanksFillOneMesh) {
  const auto merged = [](const TensorSpec& first, const TensorSpec& second) {
    const TreeSpec tree = Dict{{"good", ref(0)}, {"w", ref(1)}};
    return Merged({{tree, {rows(4, 0), first}}, {tree, {rows(4, 1), second}}});
  };
  EXPECT_EQ(merged(rows(4, 1), rows(4, 0)).layout("w"), Layout::regular);
  const Merged mixed = merged(rows(4, 0), without_mesh(rows(4, 1)));
  EXPECT_EQ(mixed.layout("w"), Layout::irregular);
  EXPECT_EQ(mixed.outcome, "no error");
  EXPECT_EQ(merged(rows(2, 0, 3), rows(2, 1, 3)).outcome, "no error");  // The third holds nothing.

  const char* gap =
      "shape_mismatch: the ranks' shards of 'w' do not tile its shape [4]; they hold [0:2]";
  EXPECT_EQ(merged(rows(4, 0), rows(4, 0)).outcome, gap);
  TensorSpec untruthful = rows(4, 0);
  untruthful.mesh = rows(4, 1).mesh;
  EXPECT_EQ(merged(rows(4, 0), untruthful).outcome, gap);
}

// A tensor with random placements on a random mesh, which some further members replicate.
std::vector<TensorSpec> random_specs(RandomBoxes& random, bool may_be_partial) {
  const Shape shape = random.shape(1, 3, 0, 7);
  MeshPlacement mesh{{}, {random.shape(1, 3, 1, 3)}};
  for (size_t m = 0; m < mesh.position.mesh.size(); ++m) {
    const int dim = random.between(-1, std::ssize(shape) - 1);
    const Placement choices[] = {placement::Replicate{}, placement::Shard{dim},
                                 placement::Strided{dim, random.between(1, 3)},
                                 placement::Partial{}};
    mesh.placements.push_back(choices[random.between(0, may_be_partial ? 3 : 2)]);
  }
  std::vector<TensorSpec> specs;
  for (int member = 0, count = volume(mesh.position.mesh) + random.between(0, 3); member < count;
       ++member) {
    mesh.position.coordinate = mesh.position.mesh;
    int64_t rest = member;
    for (int64_t& index : mesh.position.coordinate) rest /= std::exchange(index, rest % index);
    specs.push_back(on_mesh(shape, mesh));
  }
  return specs;
}

// Tensors "mesh" and "boxes" have the same shards, but only the first says that it is on a mesh.
std::vector<Manifest> both_ways(const std::vector<TensorSpec>& specs) {
  std::vector<Manifest> manifests;
  manifests.reserve(specs.size());
  for (const TensorSpec& spec : specs) {
    manifests.push_back({Dict{{"mesh", ref(0)}, {"boxes", ref(1)}}, {spec, without_mesh(spec)}});
  }
  return manifests;
}

std::string text_of(const Tiling& tiling) {
  std::string text;
  for (const std::vector<HeldBox>& term : tiling) {
    for (const HeldBox& held : term) {
      text += to_text(held.box());
      for (const auto& [member, shard, piece, replica] : held.holders()) {
        text += to_text(Shape{member, shard, piece, replica});
      }
    }
    text += "\n";
  }
  return text;
}

TEST(Tilings, ThatFollowFromAMeshAreThoseThatTheRanksWouldList) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    Merged merged(both_ways(random_specs(random, true)));
    ASSERT_EQ(merged.outcome, "no error");
    ASSERT_EQ(merged.layout("mesh"), Layout::regular);
    ASSERT_EQ(merged.layout("boxes"), Layout::irregular);
    ASSERT_EQ(text_of(merged.tilings.of(merged.state, 0)),
              text_of(merged.tilings.of(merged.state, 1)));
  }
}

TEST(Writers, WriteEachElementOnceAndThePreferredOneAllThatItHolds) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    Merged merged(both_ways(random_specs(random, false)));
    const GlobalTensor& global = merged.state.global_tensors[0];
    std::optional<int> preferred;
    if (seed % 2 == 0) preferred = random.between(0, merged.state.size() - 1);
    const Rounds::Messages assigned = assign_boxes(merged.state, merged.tilings, {1}, preferred);

    constexpr int kTurns = 3;
    std::vector<int> writes(volume(global.shape()));
    for (const OwnLeaves& own : merged.own) {
      std::vector<OwnPiece> pieces = read_assignment({assigned[own.member]}).written;
      RegularWriters writers(own.member, preferred);
      const int held = std::ssize(own.spec(0).shards[0].pieces);
      for (int turn = 0; turn < kTurns; ++turn) {
        if (!writers.writes(global)) continue;
        for (int piece = 0; piece < held; ++piece) pieces.push_back({0, 0, piece});
      }
      if (own.member == preferred) {
        ASSERT_EQ(std::ssize(pieces), (kTurns + 1) * held);
      }
      for (const OwnPiece& piece : pieces) {
        for (const int64_t i : elements_of(own.box(piece), global.shape())) ++writes[i];
      }
    }
    ASSERT_EQ(writes, std::vector<int>(writes.size(), kTurns + 1));
  }
}

TEST(Writers, ReplicasTakeTurns) {
  const Merged merged(std::vector<Manifest>(5, plain(Dict{{"w", ref(0)}})));
  RegularWriters writers(0, std::nullopt);
  std::set<int> chosen;
  for (int turn = 0; turn < 5; ++turn)
    chosen.insert(writers.writer_of(merged.state.global_tensors[0]));
  EXPECT_EQ(chosen.size(), 5U);
}

TEST(Outline, GrowsWithTensorsPlusRanksEvenIfEachRankHasAKeyOfItsOwn) {
  const auto bytes = [](int tensors, int ranks) {
    std::vector<Manifest> manifests(ranks, {Dict()});
    for (int rank = 0; rank < ranks; ++rank) {
      Dict& tree = manifests[rank].tree.as<Dict>();
      tree.emplace_back("loader " + std::to_string(rank), rank);
      for (int id = 0; id < tensors; ++id) {
        tree.emplace_back(id, ref(id));
        manifests[rank].tensors.push_back(rows(64 + id, rank, ranks));
      }
    }
    return outline_of_all(manifests).size();
  };
  EXPECT_LT(bytes(50, 50), bytes(50, 1) + bytes(1, 50));
}

TEST(Router, DeliversEveryMessageInAGroupOfAnySize) {
  const auto message = [](int from, int to) { return to_text(Shape{from, to}); };
  for (int size = 1; size <= 13; ++size) {
    std::vector<Router> routers;
    for (int from = 0; from < size; ++from) {
      std::vector<std::string> messages(size);
      for (int to = 0; to < size; ++to) messages[to] = message(from, to);
      routers.emplace_back(from, messages);
    }
    for (int distance = 1; distance < size; distance *= 2) {
      std::vector<std::string> bundles(size);
      for (int i = 0; i < size; ++i) bundles[(i + distance) % size] = routers[i].bundle(distance);
      for (int i = 0; i < size; ++i) routers[i].accept(distance, bundles[i]);
    }
    for (int to = 0; to < size; ++to) {
      const std::vector<std::string> received = routers[to].take();
      for (int from = 0; from < size; ++from) ASSERT_EQ(received[from], message(from, to));
    }
  }
}

}  // namespace merge_test
}  // namespace shardproof::detail
