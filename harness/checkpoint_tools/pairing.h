// Decides which part of one path `diff` compares with which part of the other.
#pragma once

#include <filesystem>
#include <vector>

#include "checkpoint_tools/part.h"

namespace harness {

struct Side {
  std::filesystem::path path;
  std::vector<Part> parts;
};

// A part with no counterpart has null on the other side.
struct PartPair {
  const Part* parts[2] = {};
  // Whether it lies outside what was asked for, so that its having no counterpart is no difference.
  bool is_beside = false;

  const Part& any() const { return *(parts[0] ? parts[0] : parts[1]); }
};

// Every part of both sides is in one pair. Parts are paired by name, and then checkpoints across
// formats: the main ones of a folder, and optimizer.pt with a DCP folder named optimizer. A single
// file is paired with the other side's file of that name, or with its main checkpoint. Throws
// UsageError if there is neither.
std::vector<PartPair> pair_parts(const Side& first, const Side& second);

}  // namespace harness
