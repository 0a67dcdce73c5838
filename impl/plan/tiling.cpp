#include "plan/tiling.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// One member's copy of a box, before equal boxes are grouped.
struct BoxCopy {
  Box box;
  Holder holder;
};

std::vector<HeldBox> group_by_box(std::vector<BoxCopy>& copies) {
  const auto order = [](const BoxCopy& copy) {
    return std::tie(copy.box.offset, copy.box.size, copy.holder.member, copy.holder.shard);
  };
  if (!std::ranges::is_sorted(copies, {}, order)) std::ranges::sort(copies, {}, order);
  std::vector<HeldBox> boxes;
  for (auto next = copies.begin(); next != copies.end();) {
    const Box& box = next->box;
    absl::InlinedVector<Holder, 1> holders;
    for (; next != copies.end() && next->box == box; ++next) holders.push_back(next->holder);
    boxes.emplace_back(box, std::move(holders));
  }
  return boxes;
}

// Takes the copies of each term.
Tiling group_terms(std::vector<std::vector<BoxCopy>> copies) {
  Tiling tiling;
  for (std::vector<BoxCopy>& term : copies) tiling.push_back(group_by_box(term));
  return tiling;
}

Tiling tiling_on_mesh(const GlobalTensor& global) {
  std::vector<LocalLayout> layouts(position_count(*global.form->axes));
  for (int position = 0; position < std::ssize(layouts); ++position) {
    layouts[position] = layout_at(global.shape(), *global.form->axes, position);
  }
  std::vector<std::vector<BoxCopy>> copies(global.form->terms);
  for (const auto& [member, position, replica] : *global.members) {
    const LocalLayout& layout = layouts[position];
    for (int piece = 0; piece < std::ssize(layout.pieces); ++piece) {
      copies[layout.role.term].push_back({layout.pieces[piece].box, {member, 0, piece, replica}});
    }
  }
  return group_terms(std::move(copies));
}

void write_boxes(WireWriter& out, const TensorSpec& spec) {
  out.number(spec.role.term);
  out.number(std::ssize(spec.shards));
  for (const ShardSpec& shard : spec.shards) {
    out.number(std::ssize(shard.pieces));
    for (const Piece& piece : shard.pieces) out.box(piece.box);
  }
}

// `in` has the boxes of each of the tensor's members.
Tiling read_tiling(const GlobalTensor& global, WireReader in) {
  std::vector<std::vector<BoxCopy>> copies(global.form->terms);
  for (const auto& [member, position, replica] : *global.members) {
    WireReader boxes(in.text());
    std::vector<BoxCopy>& term = copies.at(boxes.number());
    for (int shard = 0, shards = boxes.small_number(); shard < shards; ++shard) {
      for (int piece = 0, pieces = boxes.small_number(); piece < pieces; ++piece) {
        term.push_back({boxes.box(), {member, shard, piece, replica}});
      }
    }
  }
  return group_terms(std::move(copies));
}

void check_tiling(const MergedState& merged, const GlobalTensor& global, const Tiling& tiling,
                  size_t term, ErrorCollector& errors) {
  std::vector<const Box*> boxes;
  boxes.reserve(tiling[term].size());
  for (const HeldBox& held : tiling[term]) boxes.push_back(&held.box());
  if (tiles(boxes, whole(global.shape()))) return;
  errors.add(ErrorKind::shape_mismatch, [&] {
    constexpr size_t kShown = 4;
    std::string text = "the ranks' shards of " + merged.quoted_path(global);
    if (tiling.size() > 1) text += ", term " + std::to_string(term) + ",";
    text += " do not tile its shape " + to_text(global.shape()) + "; they hold";
    for (size_t i = 0; i < std::min(boxes.size(), kShown); ++i) text += " " + to_text(*boxes[i]);
    if (boxes.empty()) text += " nothing";
    if (boxes.size() > kShown) text += " and " + std::to_string(boxes.size() - kShown) + " more";
    return text;
  });
}

}  // namespace

HeldBox::HeldBox(Box box, absl::InlinedVector<Holder, 1> holders)
    : box_(std::move(box)), holders_(std::move(holders)) {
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

const Holder& HeldBox::preferring(int member) const {
  const Holder* holder = on_member(member);
  return holder ? *holder : holders_[0];
}

std::vector<int> irregular_tensors(const MergedState& merged) {
  std::vector<int> ids;
  for (int id = 0; id < std::ssize(merged.global_tensors); ++id) {
    if (merged.global_tensors[id].layout == GlobalTensor::Layout::irregular) ids.push_back(id);
  }
  return ids;
}

std::string encode_boxes(const OwnLeaves& own, const std::vector<int>& tensors) {
  return std::move(boxes_for_owners(own, tensors, 1)[0]);
}

Rounds::Messages boxes_for_owners(const OwnLeaves& own, const std::vector<int>& tensors,
                                  int members) {
  std::vector<WireWriter> out(members);
  for (const int id : tensors) {
    if (own.tensors[id] == OwnLeaves::kNone) continue;
    WireWriter boxes;
    write_boxes(boxes, own.spec(id));
    out[owner_of(id, members)].text(boxes.take());
  }
  return take_all(out);
}

void Tilings::add(const MergedState& merged, const std::vector<int>& tensors,
                  const Rounds::Messages& boxes, ErrorCollector& errors) {
  std::vector<WireReader> readers(boxes.begin(), boxes.end());
  // Any error in a tiling is reported for the first tensor that has it.
  std::map<std::tuple<const TensorForm*, const MemberList*, std::string>, const Tiling*> known;
  for (const int id : tensors) {
    const GlobalTensor& global = merged.global_tensors[id];
    WireWriter all;
    for (const MeshMember& holder : *global.members) all.text(readers[holder.member].text());
    const auto [entry, is_new] = known.try_emplace({global.form, global.members, all.take()});
    if (is_new) {
      const WireReader in(std::get<std::string>(entry->first));
      entry->second = &tilings_.emplace_back(read_tiling(global, in));
      for (size_t term = 0; global.sharded && term < entry->second->size(); ++term) {
        check_tiling(merged, global, *entry->second, term, errors);
      }
    }
    irregular_[id] = entry->second;
  }
}

const Tiling& Tilings::of(const MergedState& merged, int tensor) {
  const GlobalTensor& global = merged.global_tensors[tensor];
  if (global.layout != GlobalTensor::Layout::regular) return *irregular_.at(tensor);
  const Tiling*& tiling = regular_[{global.form, global.members}];
  if (!tiling) tiling = &tilings_.emplace_back(tiling_on_mesh(global));
  return *tiling;
}

}  // namespace shardproof::detail
