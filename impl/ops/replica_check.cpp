#include "ops/replica_check.h"

#include "tensor/host_reader.h"

namespace shardproof::detail {
namespace {

// In the same order on every member.
template <class Visit>
void for_each_replicated_box(const Union& merged, const Visit& visit) {
  if (merged.preferred) return;
  for (const Spread& spread : merged.spreads) {
    if (spread.meta_member()) continue;
    for (const std::vector<HeldBox>& term : spread.terms()) {
      for (const HeldBox& held : term) {
        if (held.holders().size() > 1) visit(spread, held);
      }
    }
  }
}

std::string own_checksums(const Union& merged, int me, const Views& own) {
  HostStaging staging;
  WireWriter out;
  for_each_replicated_box(merged, [&](const Spread& spread, const HeldBox& held) {
    for (const Holder& holder : held.holders()) {
      if (holder.member == me)
        out.number(staging.checksum(view_of(own, spread.region(holder, held.box()))));
    }
  });
  return out.take();
}

void compare_checksums(const Union& merged, const std::vector<std::string>& checksums,
                       const std::vector<int>& ranks, Findings& findings) {
  std::vector<WireReader> readers(checksums.begin(), checksums.end());
  for_each_replicated_box(merged, [&](const Spread& spread, const HeldBox& held) {
    const Holder& first = held.holders()[0];
    const int64_t expected = readers[first.member].number();
    for (const Holder& holder : held.holders()) {
      if (&holder == &first) continue;
      const int64_t found = readers[holder.member].number();
      if (found == expected) continue;
      findings.add(ErrorKind::replica_mismatch, [&] {
        return "the replicas of " + spread.path + " differ" +
               (spread.sharded() ? " in " + to_text(held.box()) : "") + ": their CRC32 is " +
               on_ranks(std::to_string(expected), ranks[first.member], std::to_string(found),
                        ranks[holder.member]);
      });
    }
  });
}

}  // namespace

Union take_census(Party& party, const std::vector<std::string>& manifests, const Views& own,
                  std::optional<int> preferred_rank, Findings& findings) {
  Union merged;
  const std::vector<std::string> checksums = party.collect(0, [&] {
    std::optional<int> preferred;
    if (preferred_rank) preferred = party.member_of(*preferred_rank);
    merged = merge(manifests, party.ranks(), preferred, findings);
    findings.raise_through(ErrorKind::replica_mismatch);
    return own_checksums(merged, party.me(), own);
  });
  if (party.me() == 0) compare_checksums(merged, checksums, party.ranks(), findings);
  for (const Spread& spread : merged.spreads) {
    const std::optional<int> member = spread.meta_member();
    if (!member) continue;
    findings.add(ErrorKind::unsupported, [&] {
      return spread.path + " is a meta tensor on rank " + std::to_string(party.ranks()[*member]) +
             ", and has no data";
    });
  }
  return merged;
}

}  // namespace shardproof::detail
