// The request in which a receiver of a send or a broadcast tells the source which regions of its
// tensors to send, and which ones to compare because the receiver's template ties them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error_collector.h"
#include "base/wire.h"
#include "plan/copy_plan.h"
#include "tensor/host_reader.h"

namespace shardproof::detail {

// Encodes the copies' source regions, in their order, and then the comparisons.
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

// Runs on the source, whose manifest and memory are `source` and `views`. Returns the views that
// global rank `rank` asks for. Adds `replica_mismatch` if one of its comparisons finds a
// difference.
inline std::vector<View> serve_request(std::string_view request, int rank, const Manifest& source,
                                       const Views& views, ErrorCollector& errors) {
  WireReader in(request);
  std::vector<View> wanted(in.count());
  for (View& view : wanted) view = view_of(views, read_region(in));
  HostReader reader;
  while (!in.done()) {
    const Comparison comparison{read_region(in), read_region(in), 0};
    if (reader.checksum(view_of(views, comparison.first)) !=
        reader.checksum(view_of(views, comparison.second))) {
      errors.add(ErrorKind::replica_mismatch,
                 [&] { return tie_conflict_message(source, comparison, rank); });
    }
  }
  return wanted;
}

}  // namespace shardproof::detail
