#include "repro/failure_kind.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "values/text.h"

namespace harness {
namespace {

// Later words of an exception tend to describe the state, which shrinking changes.
constexpr size_t kComparedWords = 16;

std::string without_quoted_text(std::string text) {
  for (size_t open = text.find('"'); open != std::string::npos; open = text.find('"', open)) {
    size_t close = open + 1;
    while (close < text.size() && text[close] != '"') close += text[close] == '\\' ? 2 : 1;
    text.erase(open, close + 1 - open);
  }
  return text;
}

std::string words_of(const std::string& text) {
  static const std::set<std::string> values = {"at", "inf", "nan", "true", "false"};
  std::vector<std::string> words;
  for (const std::string& word : split(without_quoted_text(text.substr(0, text.find('\n'))), ' ')) {
    if (word.find_first_of("0123456789/'") != std::string::npos) continue;
    std::string letters = lower(word);
    std::erase_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; });
    if (!letters.empty() && !values.contains(letters)) words.push_back(letters);
    if (words.size() == kComparedWords) break;
  }
  return join(words, " ");
}

}  // namespace

const Problem& main_problem(const CaseResult& result) {
  const auto own = std::ranges::find(result.problems, false, &Problem::lost_peer);
  return own == result.problems.end() ? result.problems.at(0) : *own;
}

std::string failure_kind(const CaseResult& result) {
  if (result.problems.empty()) return "";
  const Finding& main = main_problem(result).finding;
  std::string words = words_of(main.text);
  // A problem without a state may only introduce the differences, or the ranks that wait.
  if (main.state.empty()) {
    const auto detail = std::ranges::find_if(result.problems, [&](const Problem& each) {
      return main.text.ends_with(':') ? !each.finding.state.empty()
                                      : result.verdict == Verdict::hang &&
                                            each.finding.text.find(" raised ") != std::string::npos;
    });
    if (detail != result.problems.end()) words += ": " + words_of(detail->finding.text);
  }
  return fmt::format("{} {} {}: {}", name(result.verdict), result.op, result.control, words);
}

}  // namespace harness
