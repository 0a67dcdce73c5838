// Whether views share memory.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

// The positions of two views that have a byte in common, if any do. Views that only interleave, as
// column slices of one matrix do, have none. No view may overlap itself.
std::optional<std::pair<size_t, size_t>> find_overlap(const std::vector<const View*>& views);

}  // namespace shardproof::detail
