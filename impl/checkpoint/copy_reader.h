// Carries out the copies of a load. It reads each record once, in the order in which they are
// stored.
#pragma once

#include "checkpoint/record_reader.h"
#include "plan/copy_plan.h"

namespace shardproof::detail {

// The copies' sources must have passed `check_chunks`. `target` may have any dtypes that the
// reader's copy function converts to.
void read_copies(RecordReader& reader, const SavedState& saved, const Copies& copies,
                 const Views& target);

}  // namespace shardproof::detail
