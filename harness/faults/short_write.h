// Injecting short writes, which take only some of their bytes. Real ones happen on a disk that is
// filling up, and for writes above 2 GiB.
#pragma once

#include "faults/file_calls.h"

namespace harness {

// Returns whether `call` is a plain or vectored write whose first buffer has more than one byte.
bool can_be_cut_short(const FileCall& call);

// Writes the first half of the call's first buffer, up to 16 MiB, on the calling thread's behalf.
// Returns the number of bytes written, with which the call must then be answered. Returns nothing
// if the write cannot be made, as before Linux 5.6.
std::optional<int64_t> write_first_half(const FileCall& call);

}  // namespace harness
