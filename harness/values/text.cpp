#include "values/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

namespace harness {
namespace {

// Converts a view for Abseil, whose Debian 12 build has a string_view type of its own.
absl::string_view for_absl(std::string_view text) {
  return {text.data(), text.size()};
}

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

// Returns the length in bytes of the UTF-8 character at the start of `text`, or 0 if that character
// is invalid or not printable.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return (lead >= 0x20 && lead != 0x7F) || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!is_continuation(text[i])) return 0;
    code = code << 6 | (static_cast<unsigned char>(text[i]) & 0x3FU);
  }
  const uint32_t least = length == 2 ? 0xA0 : length == 3 ? 0x800 : 0x10000;
  const bool reserved = (code >= 0xD800 && code <= 0xDFFF) || code == 0xFFFE || code == 0xFFFF;
  return code >= least && code <= 0x10FFFF && !reserved ? length : 0;
}

// Returns the edit distance between two words. Swapping two neighbouring letters is one edit.
size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length)) : "\\x" + to_hex(text.substr(0, 1));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string one_line(std::string_view text) {
  return absl::StrReplaceAll(printable(text), {{"\n", "\\n"}, {"\t", "\\t"}});
}

std::string quote(std::string_view text) {
  const std::string escaped =
      absl::StrReplaceAll(for_absl(text), {{"\"", "\\\""}, {"\\", "\\\\"}, {"\n", "\\n"}});
  return '"' + printable(escaped) + '"';
}

std::string shell_word(const std::string& text) {
  const bool plain = !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./=:,+@").find(c) != std::string_view::npos;
  });
  return plain ? text : "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string shorten(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  while (limit > 0 && is_continuation(text[limit])) --limit;
  return std::string(text.substr(0, limit)) + "...";
}

std::string to_hex(std::string_view bytes) {
  return absl::BytesToHexString(for_absl(bytes));
}

std::optional<std::string> from_hex(std::string_view hex) {
  if (hex.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (; !hex.empty(); hex.remove_prefix(2)) {
    unsigned char byte = 0;
    const char* end = &hex[1] + 1;
    if (std::from_chars(&hex[0], end, byte, 16).ptr != end) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string lower(std::string_view text) {
  return absl::AsciiStrToLower(for_absl(text));
}

std::string_view trim(std::string_view text) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(for_absl(text));
  return {trimmed.data(), trimmed.size()};
}

std::vector<std::string> split(std::string_view text, char separator) {
  return absl::StrSplit(for_absl(text), separator);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string show_bytes(double bytes) {
  for (const char* unit : {"bytes", "KiB", "MiB", "GiB", "TiB"}) {
    if (bytes < 1024) return fmt::format("{:.4g} {}", bytes, unit);
    bytes /= 1024;
  }
  return fmt::format("{:.4g} PiB", bytes);
}

std::string show_ranks(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  std::vector<std::string> spans;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    spans.push_back(first == last ? std::to_string(ranks[first])
                                  : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(spans, ", ");
}

std::string plural(size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool glob_match(std::string_view pattern, std::string_view text) {
  size_t p = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  for (size_t t = 0; t < text.size();) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = ++p;
      resume = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

bool is_close(std::string_view word, const std::string& meant) {
  return suggest(word, {meant}).starts_with("did");
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices) {
  constexpr size_t kLongestCompared = 200;
  constexpr size_t kMostListed = 24;
  const std::string typed = lower(word.substr(0, kLongestCompared));
  const std::string* best = nullptr;
  size_t least = std::max<size_t>(1, typed.size() / 3) + 1;
  for (const std::string& choice : choices) {
    const size_t edits = distance(typed, lower(choice.substr(0, kLongestCompared)));
    if (edits < least) {
      least = edits;
      best = &choice;
    }
  }
  if (best != nullptr) return "did you mean " + quote(*best) + "?";
  if (choices.empty()) return "";
  const auto listed = static_cast<ptrdiff_t>(std::min(choices.size(), kMostListed));
  return "the choices are: " + join({choices.begin(), choices.begin() + listed}, ", ") +
         (choices.size() > kMostListed ? ", ..." : "");
}

}  // namespace harness
