#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "layout/cover.h"
#include "plan/batching.h"
#include "tests/expect_error.h"
#include "tests/random_boxes.h"

namespace shardproof::detail {
namespace {

using placement::Partial;
using placement::Replicate;
using placement::Shard;
using placement::Strided;
using Indices = std::vector<int64_t>;

Indices count_to(int64_t end) {
  Indices indices(end);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

Indices chunk(const Indices& indices, int64_t parts, int64_t index) {
  const int64_t size = (std::ssize(indices) + parts - 1) / parts;
  Indices kept;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (i / size == index) kept.push_back(indices[i]);
  }
  return kept;
}

// The global position of each element of the local tensor.
Indices held_elements(const LocalLayout& layout, const Shape& shape) {
  Indices held(volume(layout.local_shape), -1);
  for (const Piece& piece : layout.pieces) {
    const Indices global = elements_of(piece.box, shape);
    const Indices local = elements_of({piece.local_offset, piece.box.size}, layout.local_shape);
    EXPECT_FALSE(global.empty());
    for (size_t i = 0; i < global.size(); ++i) held.at(local[i]) = global[i];
  }
  return held;
}

TEST(Mesh, CutsAsListsOfIndicesAreCut) {
  for (int seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    const Shape shape = random.shape(1, 2, 0, 23);
    MeshPosition position{random.shape(1, 3, 1, 4)};
    std::vector<Indices> kept;
    for (int64_t length : shape) kept.push_back(count_to(length));

    std::vector<Placement> placements;
    for (int64_t ranks : position.mesh) {
      const int index = random.between(0, ranks - 1);
      const int dim = random.between(0, std::ssize(shape) - 1);
      position.coordinate.push_back(index);
      const int kind = random.between(0, 2);
      if (kind == 0) {
        placements.emplace_back(Replicate{});
      } else if (kind == 1) {
        placements.emplace_back(Shard{dim - static_cast<int>(shape.size()) * (seed % 2)});
        kept[dim] = chunk(kept[dim], ranks, index);
      } else {
        constexpr int kFactor = 5;  // No product of these mesh sizes.
        placements.emplace_back(Strided{dim, kFactor});
        Indices parts;
        for (int piece = 0; piece < kFactor; ++piece) {
          for (int64_t i : chunk(chunk(kept[dim], kFactor, piece), ranks, index))
            parts.push_back(i);
        }
        kept[dim] = parts;
      }
    }

    Indices expected = kept[0];
    if (shape.size() == 2) {
      expected.clear();
      for (int64_t row : kept[0]) {
        for (int64_t column : kept[1]) expected.push_back(row * shape[1] + column);
      }
    }
    const LocalLayout layout = mesh_layout(shape, placements, position);
    ASSERT_EQ(held_elements(layout, shape), expected);
    for (size_t d = 0; d < shape.size(); ++d) ASSERT_EQ(layout.local_shape[d], std::ssize(kept[d]));
  }
}

TEST(Mesh, StridedOverShardCutsByTheLaterDimensionFirst) {
  for (int seed = 0; seed < 500; ++seed) {
    RandomBoxes random(seed);
    const int n = random.between(0, 24);
    const Shape mesh = random.shape(2, 2, 2, 4);
    const Shape at = random.box_in(mesh).offset;
    const LocalLayout layout = mesh_layout({n}, {Strided{0, mesh[1]}, Shard{0}}, {mesh, at});
    ASSERT_EQ(held_elements(layout, {n}),
              chunk(chunk(count_to(n), mesh[1], at[1]), mesh[0], at[0]));
    ASSERT_LE(layout.pieces.size(), 1U);
  }
}

TEST(Mesh, MergesAdjacentRunsAndNumbersRoles) {
  EXPECT_EQ(mesh_layout({6}, {Strided{0, 3}}, {{1}, {0}}).pieces.size(), 1U);
  const LocalLayout layout = mesh_layout({}, {Partial{}, Replicate{}, Partial{}, Replicate{}},
                                         {{2, 2, 3, 2}, {1, 1, 2, 0}});
  EXPECT_EQ(layout.role, (Role{.term = 5, .terms = 6, .replica = 2}));
  EXPECT_EQ(layout.pieces.size(), 1U);
}

TEST(Mesh, RefusesPlacementsThatDoNotFit) {
  const auto kind = ErrorKind::shape_mismatch;
  EXPECT_TRUE(fails(kind, "no dimension 1", [] { mesh_layout({4}, {Shard{1}}, {{2}, {0}}); }));
  EXPECT_TRUE(fails(kind, "not in mesh", [] { mesh_layout({4}, {Shard{0}}, {{2}, {2}}); }));
  EXPECT_TRUE(fails(kind, "0 placements", [] { mesh_layout({4}, {}, {{2}, {0}}); }));
}

TEST(Cover, AgreesWithCountingElements) {
  int tilings = 0;
  int gaps = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    const Shape shape = random.shape(0, 3, 1, 6);
    std::vector<Box> boxes = random.tiling(shape, random.between(0, 30));
    Box& changed = boxes[random.between(0, std::ssize(boxes) - 1)];
    if (seed % 4 == 1) changed = random.box_in(shape);
    if (seed % 4 == 2) changed.offset = Shape(shape.size());  // Keeps the total volume.
    if (seed % 4 == 3) boxes.insert(boxes.begin(), random.box_in(shape));

    std::vector<const Box*> pointers;
    std::vector<int> holders(volume(shape));
    std::vector<int> first_holder(volume(shape), -1);
    for (const Box& box : boxes) {
      for (int64_t i : elements_of(box, shape)) {
        if (holders[i]++ == 0) first_holder[i] = static_cast<int>(pointers.size());
      }
      pointers.push_back(&box);
    }
    const bool tiled = std::ranges::count(holders, 1) == volume(shape);
    ASSERT_EQ(tiles(pointers, whole(shape)), tiled);
    tilings += tiled;

    const Box wanted = random.box_in(shape);
    std::vector<int> expected(volume(shape), -1);
    bool gap = false;
    for (int64_t i : elements_of(wanted, shape)) {
      expected[i] = first_holder[i];
      gap |= holders[i] == 0;
    }
    const auto parts = cover(BoxSet(pointers), wanted);
    ASSERT_EQ(parts.has_value(), !gap);
    gaps += gap;
    if (gap) continue;
    std::vector<int> supplier(volume(shape), -1);
    for (const SourcePart& part : *parts) {
      for (int64_t i : elements_of(part.box, shape)) {
        ASSERT_EQ(std::exchange(supplier[i], part.source), -1);
      }
    }
    ASSERT_EQ(supplier, expected);
  }
  EXPECT_GT(tilings, 400);
  EXPECT_GT(gaps, 100);
}

TEST(Slabs, AreBoundedAndInRowMajorOrder) {
  for (int seed = 0; seed < 1000; ++seed) {
    RandomBoxes random(seed);
    const Shape shape = random.shape(0, 4, 1, 6);
    const Box box = random.box_in(shape);
    const int limit = random.between(1, 30);
    Indices visited;
    for (const Box& slab : slabs(box, limit)) {
      ASSERT_LE(volume(slab.size), limit) << seed;
      for (int64_t i : elements_of(slab, shape)) visited.push_back(i);
    }
    ASSERT_EQ(visited, elements_of(box, shape)) << seed;
  }
}

// A view with permuted and stepped strides, in a buffer of random bytes.
struct Scattered {
  Scattered(RandomBoxes& random, const Shape& size, Dtype dtype)
      : view{nullptr, size, size, dtype} {
    Indices order = count_to(std::ssize(size));
    for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random.between(0, i)]);
    int64_t step = 1;
    for (int64_t d : order) {
      view.stride[d] = step * random.between(1, 2);
      step = view.stride[d] * std::max<int64_t>(size[d], 1);
    }
    memory.resize(step * dtype->size);
    for (std::byte& byte : memory) byte = static_cast<std::byte>(random.between(0, 255));
    view.data = memory.data();
  }

  // In bytes, of the element with that row-major position.
  int64_t offset_of(int64_t position) const {
    int64_t offset = 0;
    for (size_t d = view.size.size(); d-- > 0; position /= view.size[d]) {
      offset += position % view.size[d] * view.stride[d];
    }
    return offset * view.dtype->size;
  }

  std::vector<std::byte> memory;
  View view;
};

TEST(Messages, NeighbouringViewsNeedNoPackingUnlessPaddingLiesBetween) {
  alignas(4) std::array<std::byte, 12> memory{};
  const auto address_for = [&](int64_t first_length, size_t second_start) {
    const ViewList views = {row_major_view(memory.data(), Shape{first_length}, byte_dtype()),
                            row_major_view(&memory[second_start], {1}, dtype_named("int32"))};
    return cut_into_batches(views, {}).list.at(0).at(0).in_place;
  };
  EXPECT_EQ(address_for(4, 4), memory.data());
  EXPECT_EQ(address_for(4, 8), nullptr);
  EXPECT_EQ(address_for(3, 4), nullptr);
}

TEST(Messages, CarryEveryElementWithinTheLimits) {
  const MessageLimits limits{32, 64, 96, 128, 3};
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    std::vector<Scattered> sources;
    std::vector<Scattered> targets;
    ViewList sent;
    ViewList received;
    std::vector<std::vector<std::byte>> expected;
    for (int count = random.between(0, 12); count > 0; --count) {
      const Shape size = random.shape(0, 3, 0, 5);
      const Dtype dtype = &all_dtypes()[random.between(0, std::ssize(all_dtypes()) - 1)];
      const Scattered& from = sources.emplace_back(random, size, dtype);
      const Scattered& to = targets.emplace_back(random, size, dtype);
      ASSERT_FALSE(to.view.may_overlap_itself());
      sent.push_back(from.view);
      received.push_back(to.view);
      expected.push_back(to.memory);
      for (int64_t i = 0; i < volume(size); ++i) {
        std::memcpy(&expected.back()[to.offset_of(i)], &from.memory[from.offset_of(i)],
                    dtype->size);
      }
    }

    const auto [out_views, out] = cut_into_batches(sent, {}, limits);
    const auto [in_views, in] = cut_into_batches(received, {}, limits);
    ASSERT_EQ(out.size(), in.size());
    for (size_t b = 0; b < out.size(); ++b) {
      ASSERT_EQ(out[b].size(), in[b].size());
      ASSERT_LE(std::ssize(out[b]), limits.batch_messages);
      int64_t batch_bytes = 0;
      for (size_t m = 0; m < out[b].size(); ++m) {
        const int64_t bytes = out[b][m].bytes;
        ASSERT_EQ(bytes, in[b][m].bytes);
        ASSERT_GT(bytes, 0);
        ASSERT_LE(bytes,
                  out[b][m].parts.size() > 1 ? limits.bucket_bytes : limits.max_message_bytes);
        ASSERT_LT(std::exchange(batch_bytes, batch_bytes + bytes), limits.batch_bytes);
        std::vector<std::byte> wire(bytes);
        const auto packed = [&](const View& view, int offset) {
          EXPECT_EQ(offset % view.dtype->size, 0);
          return row_major_view(&wire.at(offset), view.size, view.dtype);
        };
        for (const auto& [view, offset] : out[b][m].parts) {
          copy_on_host(packed(out_views[view], offset), out_views[view]);
        }
        if (out[b][m].in_place) {
          ASSERT_EQ(std::memcmp(wire.data(), out[b][m].in_place, bytes), 0);
        }
        for (const auto& [view, offset] : in[b][m].parts) {
          copy_on_host(in_views[view], packed(in_views[view], offset));
        }
      }
    }
    for (size_t i = 0; i < targets.size(); ++i) ASSERT_EQ(targets[i].memory, expected[i]);
  }
}

}  // namespace
}  // namespace shardproof::detail
