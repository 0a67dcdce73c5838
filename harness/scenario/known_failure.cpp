#include "scenario/known_failure.h"

#include <algorithm>
#include <charconv>

#include "values/text.h"

namespace harness {
namespace {

// Removes dot-separated numbers, such as "2.3.1", from the front of `text` and returns them.
std::vector<int> take_numbers(std::string_view& text) {
  std::vector<int> numbers;
  while (!text.empty()) {
    int number = 0;
    const char* end = &text.back() + 1;
    const auto [next, problem] = std::from_chars(&text.front(), end, number);
    if (problem != std::errc()) break;
    numbers.push_back(number);
    text = {next, end};
    if (!text.starts_with('.')) break;
    text.remove_prefix(1);
  }
  return numbers;
}

}  // namespace

std::optional<VersionRange> VersionRange::parse(std::string_view text) {
  VersionRange range;
  for (const std::string& part : split(text, ',')) {
    std::string_view rest = trim(part);
    Bound bound{.relation = "=="};
    for (const std::string_view relation : {">=", "<=", "==", "!=", ">", "<"}) {
      if (rest.starts_with(relation)) {
        bound.relation = relation;
        rest = trim(rest.substr(relation.size()));
        break;
      }
    }
    bound.version = take_numbers(rest);
    if (bound.version.empty() || !(rest.empty() || rest == "*")) return std::nullopt;
    range.bounds_.push_back(std::move(bound));
  }
  return range;
}

bool VersionRange::contains(std::string_view version) const {
  const std::vector<int> numbers = take_numbers(version);
  return !numbers.empty() && std::ranges::all_of(bounds_, [&](const Bound& bound) {
    std::vector<int> actual = numbers;
    std::vector<int> limit = bound.version;
    const bool by_prefix = bound.relation == "==" || bound.relation == "!=";
    limit.resize(by_prefix ? limit.size() : std::max(actual.size(), limit.size()));
    actual.resize(limit.size());
    if (by_prefix) return (actual == limit) == (bound.relation == "==");
    if (actual == limit) return bound.relation.ends_with('=');
    return (actual < limit) == bound.relation.starts_with('<');
  });
}

bool KnownFailure::covers(std::string_view path) const {
  return paths.empty() || std::ranges::any_of(paths, [&](const std::string& glob) {
           return glob_match(glob, path) || glob_match(glob + "/*", path);
         });
}

}  // namespace harness
