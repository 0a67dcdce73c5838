#include "tensor/ties.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace shardproof::detail {
namespace {

constexpr size_t kOddMultiplier = 0x9e3779b97f4a7c15;

// A hash for finding ties: it is equal for tied tensors, and seldom for others.
size_t address_of(const at::Tensor& tensor) {
  if (!is_strided(tensor)) return 0;
  return reinterpret_cast<size_t>(tensor.storage().unsafeGetStorageImpl()) +
         kOddMultiplier * static_cast<size_t>(tensor.storage_offset());
}
size_t address_of(const Tensor& tensor) {
  return address_of(tensor.data);
}
size_t address_of(const ShardedTensor& tensor) {
  if (tensor.shards.empty()) return reinterpret_cast<size_t>(tensor.identity.get());
  return address_of(tensor.shards[0].data);
}

bool are_tied(const at::Tensor& a, const at::Tensor& b) {
  return is_strided(a) && is_strided(b) && a.storage().is_alias_of(b.storage()) &&
         a.storage_offset() == b.storage_offset() && a.sizes() == b.sizes() &&
         a.strides() == b.strides() && a.dtype() == b.dtype() && a.is_conj() == b.is_conj() &&
         a.is_neg() == b.is_neg();
}
bool are_tied(const Tensor& a, const Tensor& b) {
  return are_tied(a.data, b.data);
}
bool are_tied(const ShardedTensor& a, const ShardedTensor& b) {
  return a.shape == b.shape && a.dtype == b.dtype && a.role == b.role &&
         (!a.shards.empty() || a.identity == b.identity) &&
         std::ranges::equal(a.shards, b.shards, [](const Shard& x, const Shard& y) {
           return are_tied(x.data, y.data) && x.pieces == y.pieces;
         });
}

const c10::TensorImpl* first_local(const TensorLeaf& leaf) {
  if (const auto* plain = std::get_if<const Tensor*>(&leaf)) {
    return (*plain)->data.unsafeGetTensorImpl();
  }
  const std::vector<Shard>& shards = std::get<const ShardedTensor*>(leaf)->shards;
  return shards.empty() ? nullptr : shards[0].data.unsafeGetTensorImpl();
}

template <class T>
void prefetch_whole(const T* object) {
  constexpr size_t kCacheLine = 64;
  const auto address = reinterpret_cast<uintptr_t>(object);
  for (uintptr_t at = address / kCacheLine * kCacheLine; at < address + sizeof(T);
       at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(performance-no-int-to-ptr)
  }
}

}  // namespace

bool is_strided(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && tensor.has_storage() &&
         !tensor.is_nested() && !tensor._is_zerotensor();
}

TieFinder::TieFinder(const std::vector<TensorLeaf>& leaves)
    : leaves_(leaves), buckets_(std::bit_ceil(leaves.size() + 1), -1) {
  distinct_.reserve(leaves.size());
}

// A leaf's description lies in half a dozen allocations that point to each other, and that training
// has pushed out of the caches. Fetching each a few leaves early lets those waits overlap.
void TieFinder::prefetch_ahead() const {
  constexpr size_t kStep = 4;
  if (position_ + 4 * kStep >= leaves_.size()) return;
  const auto ahead = [&](size_t steps) -> const TensorLeaf& {
    return leaves_[position_ + steps * kStep];
  };
  std::visit([](const auto* leaf) { prefetch_whole(leaf); }, ahead(4));
  if (const auto* sharded = std::get_if<const ShardedTensor*>(&ahead(3))) {
    prefetch_whole((*sharded)->shards.data());
    prefetch_whole((*sharded)->mesh.get());
  }
  prefetch_whole(first_local(ahead(2)));
  if (const auto* sharded = std::get_if<const ShardedTensor*>(&ahead(2))) {
    if (!(*sharded)->shards.empty()) prefetch_whole((*sharded)->shards[0].pieces.data());
    if ((*sharded)->mesh) prefetch_whole((*sharded)->mesh->placements.data());
  }
  if (const c10::TensorImpl* local = first_local(ahead(1))) {
    prefetch_whole(local->unsafe_storage().unsafeGetStorageImpl());
  }
}

int TieFinder::next() {
  prefetch_ahead();
  const int leaf = static_cast<int>(position_++);
  return std::visit(
      [&]<class Kind>(const Kind* tensor) {
        const size_t address = address_of(*tensor);
        int& latest = buckets_[(address * kOddMultiplier >> 32) & (buckets_.size() - 1)];
        for (int id = latest; id >= 0; id = distinct_[id].earlier) {
          if (distinct_[id].address != address) continue;
          const auto* other = std::get_if<const Kind*>(&leaves_[distinct_[id].leaf]);
          if (other && are_tied(**other, *tensor)) return id;
        }
        distinct_.push_back({address, leaf, latest});
        return latest = static_cast<int>(distinct_.size()) - 1;
      },
      leaves_[leaf]);
}

}  // namespace shardproof::detail
