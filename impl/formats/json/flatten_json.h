// Reads the JSON files that lie beside checkpoints, as Python's json module does. JSON libraries
// refuse what that module writes: NaN, Infinity, lone surrogates and numbers of any size.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace shardproof::detail {

// Gets a value's flat, dotted key, and its text in a form that does not depend on how it was
// spelt. A string is in double quotes, with its escapes resolved.
using VisitJsonLeaf = std::function<void(std::string_view key, std::string_view text)>;

// Visits each scalar and each empty container. The text may also be JSON Lines, as logs are; the
// keys of the second line then start with "line 2". Throws Error: `corrupt`, naming the line and
// column, or `unsupported` if it is nested more than 200 deep.
void flatten_json(std::string_view json, const VisitJsonLeaf& visit);

}  // namespace shardproof::detail
