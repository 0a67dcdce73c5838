// A fault in a scenario file, and where it is.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace harness {

struct Location {
  int line = 1;
  int column = 1;

  auto operator<=>(const Location&) const = default;
};

class ScenarioError : public std::runtime_error {
 public:
  ScenarioError(Location where, const std::string& cause, std::string hint)
      : std::runtime_error(cause), where(where), hint(std::move(hint)) {}

  // "file:line:column: error: cause", the source line with a caret, and the hint.
  std::string render(const std::string& file, std::string_view source) const;

  Location where;
  std::string hint;
};

}  // namespace harness
