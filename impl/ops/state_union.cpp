#include "ops/state_union.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "plan/replica_check.h"
#include "tensor/host_reader.h"

namespace shardproof::detail {

StateUnion::StateUnion(Collective& collective, Leaves leaves,
                       const std::function<const Manifest*()>& describe)
    : collective_(collective) {
  const int me = collective.me();
  const std::string outline = collective.all_reduce(
      [&] {
        manifest_ = describe();
        return manifest_ ? outline_of(*manifest_, me, leaves) : "";
      },
      combine_outlines);
  boxes_ = collective.all_gather([&] {
    merged = merge(outline, collective.ranks(), errors);
    own = manifest_ ? OwnLeaves(merged, *manifest_, me, leaves) : OwnLeaves(merged, me);
    return encode_boxes(own, irregular_tensors(merged));
  });
}

void StateUnion::find_tilings() {
  tilings_.add(merged, irregular_tensors(merged), std::exchange(boxes_, {}), errors);
}

void StateUnion::compare_replicas(const Views& views, std::optional<int> preferred,
                                  std::optional<int> only_to) {
  const int me = collective_.me();
  const Rounds::Messages checksums = collective_.all_to_all([&] {
    find_tilings();
    refuse_meta_tensors(merged, errors);
    errors.throw_if_at_or_before(ErrorKind::replica_mismatch);
    std::vector<OwnPiece> pieces;
    for (int id = 0; !preferred && id < std::ssize(merged.global_tensors); ++id) {
      if (!may_have_replicas(merged.global_tensors[id])) continue;
      add_replicated_pieces(id, tiling_of(id), me, pieces);
    }
    HostReader reader;
    return checksums_for_owners(own, pieces, collective_.size(), [&](const Region& region) {
      return reader.checksum(view_of(views, region));
    });
  });

  const auto offer = [&] {
    if (!preferred) compare_checksums(merged, tilings_, me, checksums, errors);
    errors.throw_if_at_or_before(ErrorKind::replica_mismatch);
    return values_.emplace(merged, own, manifest_ ? *manifest_ : nothing_, preferred).offer({});
  };
  const auto combine = [&](std::string_view a, std::string_view b) {
    return values_->combine(a, b);
  };
  std::string chosen = only_to ? collective_.reduce_to(*only_to, offer, combine)
                               : collective_.all_reduce(offer, combine);
  values_->accept(std::move(chosen));
}

Manifest StateUnion::take_whole() {
  Manifest whole{std::move(merged.tree)};
  values_->fill(whole.tree);
  std::unordered_map<const TensorForm*, size_t> first_with;
  for (const GlobalTensor& global : merged.global_tensors) {
    const auto [first, is_new] = first_with.try_emplace(global.form, whole.tensors.size());
    if (is_new) {
      whole.tensors.push_back(TensorSpec::plain(global.dtype(), global.shape()));
    } else {
      whole.tensors.push_back_like(first->second);
    }
  }
  return whole;
}

}  // namespace shardproof::detail
