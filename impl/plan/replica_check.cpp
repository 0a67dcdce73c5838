#include "plan/replica_check.h"

#include <string>

#include "base/wire.h"

namespace shardproof::detail {
namespace {

template <class Visit>
void for_each_replicated_box(const Tiling& tiling, const Visit& visit) {
  for (const std::vector<HeldBox>& term : tiling) {
    for (const HeldBox& held : term) {
      if (held.holders().size() > 1) visit(held);
    }
  }
}

}  // namespace

bool may_have_replicas(const GlobalTensor& global) {
  if (global.meta_member) return false;
  return global.layout != GlobalTensor::Layout::regular ||
         std::ssize(*global.members) > position_count(*global.form->axes);
}

void add_replicated_pieces(int tensor, const Tiling& tiling, int member,
                           std::vector<OwnPiece>& pieces) {
  for_each_replicated_box(tiling, [&](const HeldBox& held) {
    for (const Holder& holder : held.holders()) {
      if (holder.member == member) pieces.push_back({tensor, holder.shard, holder.piece});
    }
  });
}

Rounds::Messages checksums_for_owners(const OwnLeaves& own, const std::vector<OwnPiece>& pieces,
                                      int members, const Checksum& checksum) {
  std::vector<WireWriter> out(members);
  for (const OwnPiece& piece : pieces) {
    out[owner_of(piece.tensor, members)].number(checksum(own.region(piece, own.box(piece))));
  }
  return take_all(out);
}

void compare_checksums(const MergedState& merged, Tilings& tilings, int member,
                       const Rounds::Messages& checksums, ErrorCollector& errors) {
  std::vector<WireReader> readers(checksums.begin(), checksums.end());
  for (int id = 0; id < std::ssize(merged.global_tensors); ++id) {
    const GlobalTensor& global = merged.global_tensors[id];
    if (owner_of(id, merged.size()) != member || !may_have_replicas(global)) continue;
    for_each_replicated_box(tilings.of(merged, id), [&](const HeldBox& held) {
      const Holder& first = held.holders()[0];
      const int64_t expected = readers[first.member].number();
      for (const Holder& holder : held.holders()) {
        if (&holder == &first) continue;
        const int64_t found = readers[holder.member].number();
        if (found == expected) continue;
        errors.add(ErrorKind::replica_mismatch, [&] {
          return "the replicas of " + merged.quoted_path(global) + " differ" +
                 (global.sharded ? " in " + to_text(held.box()) : "") + ": their CRC32 is " +
                 on_ranks(std::to_string(expected), merged.ranks[first.member],
                          std::to_string(found), merged.ranks[holder.member]);
        });
      }
    });
  }
}

}  // namespace shardproof::detail
