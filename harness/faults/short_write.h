// Writes that take only a part of their bytes, as on a disk that is filling up or above 2 GiB.
#pragma once

#include "faults/file_calls.h"

namespace harness {

// Whether it is a plain or vectored write, whose first buffer has more than one byte.
bool can_be_cut_short(const FileCall& call);

// Writes the first half of that buffer on the caller's behalf, and returns how many bytes that
// was. Nothing if it cannot, as before Linux 5.6.
std::optional<int64_t> write_first_half(const FileCall& call);

}  // namespace harness
