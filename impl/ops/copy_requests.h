// What a receiver asks of the source in a send or a broadcast.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/copy_plan.h"
#include "tensor/host_reader.h"

namespace shardproof::detail {

// The regions that the copies read, in their order, and the comparisons.
inline std::string encode_request(std::span<const Copy> copies,
                                  std::span<const Comparison> comparisons) {
  WireWriter out;
  out.number(std::ssize(copies));
  for (const Copy& copy : copies) write_region(out, copy.from);
  for (const Comparison& comparison : comparisons) {
    write_region(out, comparison.first);
    write_region(out, comparison.second);
  }
  return out.take();
}

// Returns the views that `rank` asks for. Adds `replica_mismatch` if one of its comparisons fails.
inline std::vector<View> serve_request(std::string_view request, int rank, const Manifest& source,
                                       const Views& views, Findings& findings) {
  WireReader in(request);
  std::vector<View> wanted(in.count());
  for (View& view : wanted) view = view_of(views, read_region(in));
  HostStaging staging;
  while (!in.done()) {
    const Comparison comparison{read_region(in), read_region(in), 0};
    if (staging.checksum(view_of(views, comparison.first)) !=
        staging.checksum(view_of(views, comparison.second))) {
      findings.add(ErrorKind::replica_mismatch,
                   [&] { return tie_conflict(source, comparison, rank); });
    }
  }
  return wanted;
}

}  // namespace shardproof::detail
