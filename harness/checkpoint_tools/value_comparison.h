// Compares plain values, and words how they differ.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/tools.h"

namespace harness {

// Describes how two leaves that are not tensors differ, or returns an empty string. The tolerance
// applies to Python floats, also inside lists and tuples. Throws shardproof::Error.
std::string compare_values(const Leaf& first, const Leaf& second,
                           const std::optional<Tolerance>& tolerance);

// "1 against 2". Of long texts, it shows the stretch in which they first differ.
std::string contrast_texts(std::string_view first, std::string_view second);

// A tensor's dtype and shape, or the start of a plain value.
std::string describe(const Leaf& leaf);

}  // namespace harness
