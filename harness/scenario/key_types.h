// The types that the keys of a step can have. A member's type decides how its key is read from
// TOML (parse_step.cpp), how the JSON Schema describes it (grammar.cpp) and how it is sent to a
// rank (protocol/calls.cpp).
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "scenario/scenario_error.h"

namespace harness {

// A value with its place in the scenario file, so that a later error can point at it.
template <class T>
struct Located {
  T value;
  Location where;
};

// The name of a state, a job or a subject.
using Name = Located<std::string>;

// A global rank number.
using Rank = Located<int>;

// A relative path that stays inside the case's scratch folder.
struct CheckpointName : Name {};

// Globs over the paths of a state.
using PathPatterns = std::vector<Name>;

// "cpu", "meta", "cuda" or "cuda:N".
struct DeviceName {
  std::string value;
};

// A parameter of the built-in training job. A tied parameter goes by its first name.
struct ParameterName {
  std::string value;
};

// An integer from Least to Most.
template <int64_t Least, int64_t Most>
struct Bounded {
  int64_t value = Least;
  Location where;
};

// A `map_location`: pairs of a device on the sender and the device that it maps to on the receiver.
// "*" matches any device on the sender.
using DeviceMap = std::vector<std::pair<std::string, std::string>>;

}  // namespace harness
