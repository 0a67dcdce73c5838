// Writes Python's strings and values as JSON from which Python reads back the same values. JSON
// libraries cannot do this: they refuse lone surrogates and round integers beyond 64 bits.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/pickle/pickle_reader.h"

namespace harness {

// A surrogate is escaped, and so is a byte that is not UTF-8, as Python's `surrogateescape` does.
std::string json_string(std::string_view utf8);

// Returns a value of the pickle as JSON if it is made only of None, bools, integers, finite floats,
// strings, lists, tuples and dicts with string keys. Otherwise returns nothing.
std::optional<std::string> json_value(shardproof::detail::Pickle& pickle,
                                      const shardproof::detail::PyValue& value);

}  // namespace harness
