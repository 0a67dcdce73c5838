// Detects views that share memory, so that an operation can refuse to write to them.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "layout/view.h"

namespace shardproof::detail {

// Returns the positions of two views that have a byte in common, if any do. Views that only
// interleave, as column slices of one matrix do, share no byte. No view may overlap itself.
std::optional<std::pair<size_t, size_t>> find_overlap(const std::vector<const View*>& views);

}  // namespace shardproof::detail
