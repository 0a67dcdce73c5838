#include "ops/replica_check.h"

#include "base/error_collector.h"
#include "base/wire.h"
#include "tensor/host_reader.h"

namespace shardproof::detail {
namespace {

// Visits each box that has several holders, in the same order on every member.
template <class Visit>
void for_each_replicated_box(const MergedState& merged, const Visit& visit) {
  if (merged.preferred) return;
  for (const GlobalTensor& global : merged.global_tensors) {
    if (global.meta_member()) continue;
    for (const std::vector<HeldBox>& term : global.terms()) {
      for (const HeldBox& held : term) {
        if (held.holders().size() > 1) visit(global, held);
      }
    }
  }
}

std::string own_checksums(const MergedState& merged, int me, const Views& own) {
  HostReader reader;
  WireWriter out;
  for_each_replicated_box(merged, [&](const GlobalTensor& global, const HeldBox& held) {
    for (const Holder& holder : held.holders()) {
      if (holder.member == me)
        out.number(reader.checksum(view_of(own, global.region(holder, held.box()))));
    }
  });
  return out.take();
}

void compare_checksums(const MergedState& merged, const std::vector<std::string>& checksums,
                       const std::vector<int>& ranks, ErrorCollector& errors) {
  std::vector<WireReader> readers(checksums.begin(), checksums.end());
  for_each_replicated_box(merged, [&](const GlobalTensor& global, const HeldBox& held) {
    const Holder& first = held.holders()[0];
    const int64_t expected = readers[first.member].number();
    for (const Holder& holder : held.holders()) {
      if (&holder == &first) continue;
      const int64_t found = readers[holder.member].number();
      if (found == expected) continue;
      errors.add(ErrorKind::replica_mismatch, [&] {
        return "the replicas of " + global.path + " differ" +
               (global.sharded() ? " in " + to_text(held.box()) : "") + ": their CRC32 is " +
               on_ranks(std::to_string(expected), ranks[first.member], std::to_string(found),
                        ranks[holder.member]);
      });
    }
  });
}

}  // namespace

MergedState merge_and_compare_replicas(Collective& collective,
                                       const std::vector<std::string>& manifests, const Views& own,
                                       std::optional<int> preferred_rank, ErrorCollector& errors) {
  MergedState merged;
  const std::vector<std::string> checksums = collective.gather_to(0, [&] {
    std::optional<int> preferred;
    if (preferred_rank) preferred = collective.member_of(*preferred_rank);
    merged = merge(manifests, collective.ranks(), preferred, errors);
    errors.throw_if_at_or_before(ErrorKind::replica_mismatch);
    return own_checksums(merged, collective.me(), own);
  });
  if (collective.me() == 0) compare_checksums(merged, checksums, collective.ranks(), errors);
  for (const GlobalTensor& global : merged.global_tensors) {
    const std::optional<int> member = global.meta_member();
    if (!member) continue;
    errors.add(ErrorKind::unsupported, [&] {
      return global.path + " is a meta tensor on rank " +
             std::to_string(collective.ranks()[*member]) + ", and has no data";
    });
  }
  return merged;
}

}  // namespace shardproof::detail
