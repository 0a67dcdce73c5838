#include "plan/global_tensor.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// Whether the members agree well enough for their boxes to be compared.
bool check_agreement(const GlobalTensor& global, const std::vector<int>& ranks,
                     ErrorCollector& errors) {
  const MemberTensor& first = global.member_tensors[0];
  for (const MemberTensor& other : global.member_tensors) {
    const TensorSpec& a = *first.spec;
    const TensorSpec& b = *other.spec;
    const auto contrast = [&](const char* verb, const std::string& one, const std::string& two) {
      return global.path + verb + on_ranks(one, ranks[first.member], two, ranks[other.member]);
    };
    if (a.shape != b.shape) {
      errors.add(ErrorKind::shape_mismatch,
                 [&] { return contrast(" has shape ", to_text(a.shape), to_text(b.shape)); });
      return false;
    }
    if (a.role.terms != b.role.terms) {
      errors.add(ErrorKind::shape_mismatch, [&] {
        return contrast(" is a sum of ", std::to_string(a.role.terms) + " terms",
                        std::to_string(b.role.terms));
      });
      return false;
    }
    if (a.dtype != b.dtype) {
      errors.add(ErrorKind::dtype_mismatch, [&] {
        return contrast(" is ", std::string(a.dtype->name), std::string(b.dtype->name));
      });
    }
  }
  return true;
}

std::vector<HeldBox> group_by_box(std::vector<Holder> holders) {
  std::ranges::sort(holders, {}, [](const Holder& holder) {
    return std::tie(holder.piece->box.offset, holder.piece->box.size, holder.member, holder.shard);
  });
  std::vector<HeldBox> boxes;
  boxes.reserve(std::min<size_t>(holders.size(), 2));
  for (auto begin = holders.begin(); begin != holders.end();) {
    const auto end = std::find_if(begin, holders.end(), [&](const Holder& holder) {
      return holder.piece->box != begin->piece->box;
    });
    boxes.emplace_back(absl::InlinedVector<Holder, 1>(begin, end));
    begin = end;
  }
  return boxes;
}

void check_tiling(const GlobalTensor& global, const Tiling& tiling, size_t term,
                  ErrorCollector& errors) {
  std::vector<const Box*> boxes;
  boxes.reserve(tiling.terms[term].size());
  for (const HeldBox& held : tiling.terms[term]) boxes.push_back(&held.box());
  if (tiles(boxes, whole(global.shape()))) return;
  errors.add(ErrorKind::shape_mismatch, [&] {
    constexpr size_t kShown = 4;
    std::string text = "the ranks' shards of " + global.path;
    if (tiling.terms.size() > 1) text += ", term " + std::to_string(term) + ",";
    text += " do not tile its shape " + to_text(global.shape()) + "; they hold";
    for (size_t i = 0; i < std::min(boxes.size(), kShown); ++i) text += " " + to_text(*boxes[i]);
    if (boxes.empty()) text += " nothing";
    if (boxes.size() > kShown) text += " and " + std::to_string(boxes.size() - kShown) + " more";
    return text;
  });
}

}  // namespace

HeldBox::HeldBox(absl::InlinedVector<Holder, 1> holders) : holders_(std::move(holders)) {
  if (std::ranges::is_sorted(holders_, {}, &Holder::replica)) return;
  by_replica_.resize(holders_.size());
  std::iota(by_replica_.begin(), by_replica_.end(), 0);
  std::ranges::sort(by_replica_, {}, [&](int i) { return std::pair(holders_[i].replica, i); });
}

const Holder* HeldBox::on_member(int member) const {
  const auto* found = std::ranges::lower_bound(holders_, member, {}, &Holder::member);
  return found != holders_.end() && found->member == member ? &*found : nullptr;
}

const Holder* HeldBox::in_replica(int replica) const {
  if (by_replica_.empty()) {
    const auto* found = std::ranges::lower_bound(holders_, replica, {}, &Holder::replica);
    return found != holders_.end() && found->replica == replica ? &*found : nullptr;
  }
  const auto replica_at = [&](int i) { return holders_[i].replica; };
  const auto found = std::ranges::lower_bound(by_replica_, replica, {}, replica_at);
  return found != by_replica_.end() && replica_at(*found) == replica ? &holders_[*found] : nullptr;
}

Tiling tiling_of(const GlobalTensor& global, const std::vector<int>& ranks,
                 ErrorCollector& errors) {
  Tiling tiling;
  if (!check_agreement(global, ranks, errors)) return tiling;

  std::vector<std::vector<Holder>> holders(global.member_tensors[0].spec->role.terms);
  for (int member_tensor = 0; member_tensor < std::ssize(global.member_tensors); ++member_tensor) {
    const auto& [member, tensor, spec] = global.member_tensors[member_tensor];
    tiling.sharded |= spec->sharded;
    if (spec->device.is_meta() && !tiling.meta_member) tiling.meta_member = member;
    for (int shard = 0; shard < std::ssize(spec->shards); ++shard) {
      for (const Piece& piece : spec->shards[shard].pieces) {
        holders[spec->role.term].push_back(
            {member, member_tensor, shard, spec->role.replica, &piece});
      }
    }
  }
  for (std::vector<Holder>& term : holders) tiling.terms.push_back(group_by_box(std::move(term)));
  for (size_t term = 0; tiling.sharded && term < tiling.terms.size(); ++term) {
    check_tiling(global, tiling, term, errors);
  }
  if (tiling.terms.size() > 1 && global.dtype()->summed_as.empty() && !tiling.meta_member) {
    errors.add(ErrorKind::unsupported, [&] {
      return global.path + " is a partial sum, but " + std::string(global.dtype()->name) +
             " has no addition";
    });
  }
  return tiling;
}

std::string on_ranks(const std::string& a, int rank_a, const std::string& b, int rank_b) {
  return a + " on rank " + std::to_string(rank_a) + ", but " + b + " on rank " +
         std::to_string(rank_b);
}

}  // namespace shardproof::detail
