// Finds the leaves of a state that are tied: the same view of the same storage.
#pragma once

#include <variant>
#include <vector>

#include "shardproof/state.h"

namespace shardproof::detail {

using TensorLeaf = std::variant<const Tensor*, const ShardedTensor*>;

// Whether the tensor is dense memory with strides, the only kind that can be moved as bytes.
bool is_strided(const at::Tensor& tensor);

// Numbers the distinct tensors among leaves, in the order in which they first occur.
class TieFinder {
 public:
  // The leaves must outlive this object.
  explicit TieFinder(const std::vector<TensorLeaf>& leaves);

  // Returns the number of the next leaf's tensor.
  int next();

 private:
  struct Distinct {
    size_t address;
    int leaf;
    int earlier;  // The one before it in the same bucket, or -1.
  };

  void prefetch_ahead() const;

  const std::vector<TensorLeaf>& leaves_;
  size_t position_ = 0;
  std::vector<Distinct> distinct_;
  std::vector<int> buckets_;  // The latest tensor in each.
};

}  // namespace shardproof::detail
