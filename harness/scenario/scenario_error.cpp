#include "scenario/scenario_error.h"

#include <fmt/format.h>

#include <algorithm>

#include "values/text.h"

namespace harness {

std::string ScenarioError::render(const std::string& file, std::string_view source) const {
  constexpr int kWidest = 160;
  std::string text = fmt::format("{}:{}:{}: error: {}\n", file, where.line, where.column, what());
  const std::vector<std::string> lines = split(source, '\n');
  if (where.line <= std::ssize(lines) && where.column < kWidest) {
    std::string line = shorten(lines[where.line - 1], kWidest);
    std::erase(line, '\r');
    std::ranges::replace(line, '\t', ' ');
    if (!line.empty()) {
      text += fmt::format("{:>5} | {}\n      | {:>{}}\n", where.line, line, "^", where.column);
    }
  }
  if (!hint.empty()) text += "  hint: " + hint + "\n";
  return printable(text);
}

}  // namespace harness
