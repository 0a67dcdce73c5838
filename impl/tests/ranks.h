// Threads as ranks, connected by Gloo on loopback, and tensors for them to move.
#pragma once

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "shardproof/checkpoint.h"
#include "shardproof/transfer.h"
#include "tests/expect_error.h"

namespace shardproof {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "shardproof-test-XXXXXX";
    if (!mkdtemp(name.data())) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

// Runs `body` once for each global rank. A rank that resets its group has left for good.
inline void on_ranks_that_may_leave(const std::vector<int>& ranks,
                                    const std::function<void(std::optional<Group>&)>& body) {
  const ScratchFolder scratch;
  std::vector<std::optional<Group>> groups(ranks.size());
  std::vector<std::jthread> threads;
  threads.reserve(ranks.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    threads.emplace_back([&, i] {
      try {
        groups[i] = Group::gloo(scratch / "meeting", ranks[i],
                                {.ranks = ranks, .timeout = std::chrono::seconds(30)});
        body(groups[i]);
      } catch (const std::exception& exception) {
        ADD_FAILURE() << "rank " << ranks[i] << ": " << exception.what();
        groups[i].reset();
      }
    });
  }
}

inline void on_ranks(const std::vector<int>& ranks, const std::function<void(Group&)>& body) {
  on_ranks_that_may_leave(ranks, [&](std::optional<Group>& group) { body(*group); });
}

// The group as a mesh of one dimension.
inline MeshPosition line(const Group& group) {
  const std::vector<int>& ranks = group.ranks();
  return {Shape{std::ssize(ranks)}, Shape{std::ranges::find(ranks, group.rank()) - ranks.begin()}};
}

// A tensor with the values first, first + 1, and so on.
inline at::Tensor counting(const Shape& shape, int first = 0, at::ScalarType dtype = at::kFloat) {
  const int64_t count = c10::multiply_integers(shape);
  return at::arange(first, first + count, at::kLong).to(dtype).reshape(shape);
}

inline at::Tensor blank(const Shape& shape, at::ScalarType dtype = at::kFloat) {
  return at::full(shape, -7, dtype);
}

// This rank's share of `whole`, in memory of its own.
inline ShardedTensor cut(const at::Tensor& whole, const std::vector<Placement>& placements,
                         const MeshPosition& position) {
  const LocalLayout layout = mesh_layout(whole.sizes().vec(), placements, position);
  const at::Tensor local = at::empty(layout.local_shape, whole.options());
  for (const Piece& piece : layout.pieces) {
    at::Tensor from = whole;
    at::Tensor to = local;
    for (int64_t d = 0; d < whole.dim(); ++d) {
      from = from.narrow(d, piece.box.offset[d], piece.box.size[d]);
      to = to.narrow(d, piece.local_offset[d], piece.box.size[d]);
    }
    to.copy_(from);
  }
  return ShardedTensor::on_mesh(local, whole.sizes().vec(), placements, position);
}

inline ShardedTensor cut(const at::Tensor& whole, int dim, const Group& group) {
  return cut(whole, {placement::Shard{dim}}, line(group));
}

// The data of a plain tensor, or of a sharded tensor's first shard.
inline at::Tensor data_of(const State& leaf) {
  const auto* plain = leaf.get_if<Tensor>();
  return plain ? plain->data : leaf.as<ShardedTensor>().shards.at(0).data;
}

inline testing::AssertionResult same(const State& leaf, const State& expected) {
  const at::Tensor a = data_of(leaf);
  const at::Tensor b = data_of(expected);
  if (a.dtype() == b.dtype() && a.equal(b)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << c10::str("found ", a.dtype(), a.sizes(), ", which is not the ", b.dtype(), b.sizes(),
                     " that was expected");
}

inline bool tied(const State& a, const State& b) {
  return data_of(a).is_set_to(data_of(b));
}

}  // namespace shardproof
