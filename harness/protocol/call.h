// One rank's call of one operation. docs/protocol.md describes each field.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace harness {

struct Call {
  std::string function;
  std::optional<std::string> from;
  std::optional<std::string> into;  // Filled in place if the rank has that state.
  std::optional<std::string> like;
  std::optional<int> peer;  // The sender, the receiver or the root.
  std::optional<std::vector<int>> to;
  bool cpu_offload = false;
  std::vector<std::pair<std::string, std::string>> map_location;
  std::optional<std::string> checkpoint;
  std::optional<int> replicas_from;
  bool strict = true;
  bool cast = false;
  std::optional<std::string> job;  // In a save or a load, it stands for `from` or `into`.
  std::optional<int64_t> steps;
  std::optional<std::string> parameter;
};

}  // namespace harness
