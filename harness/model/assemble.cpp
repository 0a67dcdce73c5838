#include "model/assemble.h"

#include <fmt/format.h>

#include <algorithm>

namespace harness {

using enum ErrorKind;

TensorAssembly::TensorAssembly(std::string path, std::vector<Holder> holders, Refusals& refusals)
    : path_(std::move(path)), holders_(std::move(holders)) {
  if (!check_agreement(refusals)) return;
  terms_.resize(holders_[0].tensor->sharding.terms);
  for (const Holder& holder : holders_) {
    std::vector<Tile>& tiles = terms_[holder.tensor->sharding.term];
    for (const Region& region : holder.tensor->sharding.regions) {
      if (region.volume() == 0) continue;
      auto tile = std::ranges::find_if(tiles, [&](const Tile& t) { return *t.region == region; });
      if (tile == tiles.end()) tile = tiles.insert(tile, {&region});
      tile->holders.push_back(holder);
    }
  }
  for (const std::vector<Tile>& tiles : terms_) check_tiling(tiles, refusals);
}

bool TensorAssembly::check_agreement(Refusals& refusals) const {
  const auto& [first_rank, first] = holders_[0];
  bool comparable = true;
  for (const auto& [rank, tensor] : holders_) {
    const auto refuse = [&, rank = rank, first_rank = first_rank](
                            ErrorKind kind, std::string_view one, std::string_view other) {
      refusals.add(kind, fmt::format("{} is {} on rank {} and {} on rank {}", path_, one,
                                     first_rank, other, rank));
    };
    if (tensor->shape != first->shape) {
      refuse(shape_mismatch, show(first->shape), show(tensor->shape));
      comparable = false;
    }
    if (tensor->sharding.terms != first->sharding.terms) {
      refuse(shape_mismatch, "a sum of " + std::to_string(first->sharding.terms),
             "of " + std::to_string(tensor->sharding.terms));
      comparable = false;
    }
    if (tensor->dtype != first->dtype) {
      refuse(dtype_mismatch, first->dtype->name, tensor->dtype->name);
    }
    if (tensor->is_meta() != first->is_meta()) refuse(unsupported, first->device, tensor->device);
  }
  return comparable;
}

void TensorAssembly::check_tiling(const std::vector<Tile>& tiles, Refusals& refusals) const {
  int64_t covered = 0;
  bool overlap = false;
  for (size_t a = 0; a < tiles.size(); ++a) {
    covered += tiles[a].region->volume();
    for (size_t b = 0; b < a && !overlap; ++b) {
      overlap = common_volume(*tiles[a].region, *tiles[b].region) > 0;
    }
  }
  if (overlap || covered != numel(holders_[0].tensor->shape)) {
    refusals.add(shape_mismatch, "the ranks' shards of " + path_ + " do not tile it");
  }
}

void TensorAssembly::compare_replicas(Refusals& refusals) const {
  for (const std::vector<Tile>& tiles : terms_) {
    for (const auto& [region, holders] : tiles) {
      const ContentPtr& first = holders[0].tensor->content;
      for (const auto& [rank, tensor] : holders) {
        if (first && tensor->content && !same_bytes(*first, *tensor->content, *region)) {
          refusals.add(replica_mismatch, fmt::format("{} differs between rank {} and rank {}",
                                                     path_, holders[0].rank, rank));
        }
      }
    }
  }
}

Tensor TensorAssembly::whole(std::optional<int> preferred, std::optional<int> replica) const {
  const Tensor& first = *holders_[0].tensor;
  Tensor tensor{.shape = first.shape,
                .dtype = first.dtype,
                .device = first.device,
                .sharding = Sharding::whole(first.shape),
                .assembled = first.sharding.is_sharded()};
  const auto distance = [&](const Holder& holder) {
    return holder.rank == preferred ? 0 : holder.tensor->sharding.replica == replica ? 1 : 2;
  };
  std::vector<ContentPtr> terms;
  for (const std::vector<Tile>& tiles : terms_) {
    std::vector<std::pair<Region, ContentPtr>> pieces;
    for (const auto& [region, holders] : tiles) {
      pieces.emplace_back(*region, std::ranges::min(holders, {}, distance).tensor->content);
      if (!pieces.back().second) return tensor;
    }
    terms.push_back(pieces.empty() ? zero_content(first.shape, first.dtype)
                                   : tiled_content(std::move(pieces)));
  }
  if (!terms.empty() && !tensor.is_meta()) tensor.content = sum_content(std::move(terms));
  return tensor;
}

}  // namespace harness
