// Detects views that share memory, so that an operation can refuse to write to them.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "layout/view_list.h"

namespace shardproof::detail {

// Of the views at those positions, returns two that have a byte in common, if any do. Views that
// only interleave, as column slices of one matrix do, share no byte. No view may overlap itself.
std::optional<std::pair<size_t, size_t>> find_overlap(const ViewList& views,
                                                      const std::vector<int>& positions);

// The addresses that some views span, each from its first byte to its last.
class SpannedAddresses {
 public:
  explicit SpannedAddresses(const std::vector<const ViewList*>& lists);

  // Whether the view spans any of them.
  bool meets(const ViewList& views, size_t i) const;

 private:
  // Each has the start of a span, and the furthest end of it and of those that start before it.
  std::vector<std::pair<uintptr_t, uintptr_t>> spans_;
};

}  // namespace shardproof::detail
