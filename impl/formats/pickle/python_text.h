// Writes a pickled value as text, much as Python's repr does, to show it and to compare it.
#pragma once

#include <string>

#include "formats/pickle/pickle_reader.h"

namespace shardproof::detail {

// A longer integer is written in hexadecimal, since Python parses no more than 4300 decimal digits.
inline constexpr size_t kMaxDecimalBytes = 1785;

// `value` must belong to `pickle`, and pass `is_plain_value` of formats/pickle/flatten.h.
//
// The text leaves nothing out, so different values have different texts. It does not depend on the
// pickle's protocol, on the order of a set, or on which equal values were shared. Throws Error
// (corrupt).
std::string python_text(Pickle& pickle, const PyValue& value);

// The shortest text that reads back as that float. A NaN with unusual bits shows them.
std::string python_text(double value);

}  // namespace shardproof::detail
