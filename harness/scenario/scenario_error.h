// The exception for a mistake in a scenario file.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace harness {

// A position in a scenario file. Lines and columns count from 1.
struct Location {
  int line = 1;
  int column = 1;

  auto operator<=>(const Location&) const = default;
};

// what() gives the cause, and `hint`, which may be empty, tells the author how to fix it.
class ScenarioError : public std::runtime_error {
 public:
  ScenarioError(Location where, const std::string& cause, std::string hint)
      : std::runtime_error(cause), where(where), hint(std::move(hint)) {}

  // Formats the error as a compiler would: "file:line:column: error: cause", the source line with a
  // caret, and the hint. `source` is the text of the file.
  std::string render(const std::string& file, std::string_view source) const;

  Location where;
  std::string hint;
};

}  // namespace harness
