#include "resume/program_failure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <deque>
#include <fstream>

#include "supervisor/log_tail.h"
#include "values/text.h"

namespace harness::resume {
namespace {

constexpr uintmax_t kSearchedBytes = 1 << 20;
constexpr size_t kShownLines = 12;

// Returns the exception's class if the line is the last of a traceback, as in "a.KeyError: 'b'".
std::string exception_class(std::string_view line) {
  const std::string name(line.substr(0, line.find(':')));
  const bool is_name = std::ranges::all_of(
      name, [](char c) { return std::isalnum(c) != 0 || c == '.' || c == '_'; });
  const bool is_exception =
      std::ranges::any_of(std::array{"Error", "Exception", "error", "StopIteration"},
                          [&](const char* end) { return name.ends_with(end); });
  return is_name && is_exception && name != "error" ? name : "";
}

bool follows_from_another(std::string_view line) {
  return std::ranges::any_of(
      std::array{"ChildFailedError", "SignalException", "ProcessRaisedException",
                 "ProcessExitedException", "CalledProcessError", "by peer",
                 "Connection was likely closed", "Broken pipe", "CheckpointException ranks"},
      [&](const char* sign) { return line.find(sign) != std::string_view::npos; });
}

}  // namespace

ProgramFailure explain_failure(const ProgramEnding& ending, const std::filesystem::path& log,
                               const std::string& out) {
  std::ifstream output(log, std::ios::binary);
  output.seekg(
      static_cast<std::streamoff>(log_size(log) - std::min(log_size(log), kSearchedBytes)));
  std::string exception, last_line, traceback;
  std::deque<std::string> recent;
  int signal = ending.kind == ProgramEnding::Kind::killed ? ending.number : 0;
  for (std::string text; std::getline(output, text);) {
    std::string_view line = text;
    while (line.starts_with("[rank") && line.find("]: ") != std::string_view::npos) {
      line.remove_prefix(line.find("]: ") + 3);
    }
    recent.push_back(shorten(text, 400));
    if (recent.size() > kShownLines) recent.pop_front();
    if (!exception_class(line).empty() && !follows_from_another(line)) {
      exception = line;
      traceback = join({recent.begin(), recent.end()}, "\n");
    }
    if (!trim(line).empty()) last_line = trim(line);
    // torchrun lists its ranks' exit codes, with the first failure last.
    if (trim(line).starts_with("exitcode") && line.find(':') != std::string_view::npos) {
      signal = std::max(0, -static_cast<int>(std::strtol(&line[line.find(':') + 1], nullptr, 10)));
      last_line.clear();
    }
  }
  ProgramFailure failure{
      .text = exception,
      .output = exception.empty() ? join({recent.begin(), recent.end()}, "\n") : traceback,
      .cause = exception_class(exception)};
  if (ending.kind == ProgramEnding::Kind::hung) {
    failure.verdict = Verdict::hang;
    failure.text = "it " + ending.text + (exception.empty() ? "" : ", after " + exception);
    failure.cause = "hang";
  } else if (signal > 0 && (exception.empty() || ending.kind == ProgramEnding::Kind::killed)) {
    failure.verdict = Verdict::crash;
    failure.text =
        fmt::format("a process was killed by signal {} ({})", signal, ::strsignal(signal));
    failure.cause = "crash";
  } else if (exception.empty()) {
    const bool is_rule = last_line.empty() || last_line.starts_with("====");
    failure.text = "it " + ending.text + (is_rule ? "" : ": " + last_line);
    failure.cause = ending.text;
  }
  for (size_t at = failure.text.find(out); at != std::string::npos; at = failure.text.find(out)) {
    failure.text.replace(at, out.size(), "{out}");
  }
  failure.text = shorten(failure.text, 400);
  return failure;
}

}  // namespace harness::resume
