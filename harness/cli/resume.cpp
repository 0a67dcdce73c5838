#include <unistd.h>

#include <cctype>

#include "cli/commands.h"
#include "cli/session.h"
#include "resume/resume_check.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

// Splits at spaces, as a shell does: quotes group, and a backslash escapes. Nothing is expanded.
std::vector<std::string> split_words(const std::string& line) {
  std::vector<std::string> words;
  std::optional<std::string> word;
  char open_quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    char c = line[i];
    if (open_quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      if (word) words.push_back(*std::exchange(word, std::nullopt));
      continue;
    }
    if (open_quote == 0 && std::string_view("|&;<>").find(c) != std::string_view::npos) {
      throw UsageError("--again is not given to a shell, so it cannot hold " + quote({&c, 1}) +
                       "; quote that, or write --again \"sh -c '...'\"");
    }
    if (!word) word.emplace();
    if (open_quote == 0 ? c == '"' || c == '\'' : c == open_quote) {
      open_quote = open_quote == 0 ? c : '\0';
      continue;
    }
    const bool escapes =
        c == '\\' && i + 1 < line.size() &&
        (open_quote == 0 || (open_quote == '"' && std::string_view("\"\\$").find(line[i + 1]) !=
                                                      std::string_view::npos));
    if (escapes) c = line[++i];
    *word += c;
  }
  if (open_quote != 0) throw UsageError("--again has a quote that is not closed");
  if (word) words.push_back(*word);
  return words;
}

std::string resume_rerun(const Arguments& arguments) {
  std::vector<std::string> words = {"resume"};
  if (!arguments.again.empty()) words.insert(words.end(), {"--again", arguments.again});
  if (arguments.power_cut) words.emplace_back("--power-cut");
  if (arguments.timeout > 0)
    words.insert(words.end(), {"--timeout", std::to_string(arguments.timeout)});
  words.emplace_back("--");
  words.insert(words.end(), arguments.program.begin(), arguments.program.end());
  return shell_command(words, true);
}

}  // namespace

int resume_command(const Arguments& arguments) {
  if (arguments.program.empty()) {
    throw UsageError(
        "there is no command to test; give it after --, as in: shardproof resume -- python "
        "train.py --out {out}");
  }
  resume::ResumeOptions options{.command = arguments.program,
                                .again = split_words(arguments.again),
                                .cases = {"clean", "kill"},
                                .jobs = arguments.jobs,
                                .keep = arguments.keep_folder};
  if (arguments.power_cut) options.cases.emplace_back("power_cut");
  if (arguments.timeout > 0) options.timeout = arguments.timeout;
  if (std::error_code error;
      !options.keep.empty() && (create_directories(options.keep, error),
                                error || ::access(options.keep.c_str(), W_OK) != 0)) {
    throw UsageError("cannot keep folders in " + quote(arguments.keep_folder) + ": " +
                     (error ? error.message() : "it is not writable"));
  }
  Session session(
      arguments,
      {.subject = {.name = "program"}, .platform = {arguments.backend, arguments.device}},
      options.cases.size());
  return session.run([&](CaseRunner& /*runner*/) {
    resume::check_resume(
        options, session.scratch(),
        {.progress = [&](const std::string& line) { session.starting("resume", line); },
         .finished =
             [&](CaseResult result) {
               result.name.insert(0, "resume/");
               result.description = shell_command(arguments.program, false);
               result.rerun = resume_rerun(arguments);
               session.record(std::move(result));
             }});
  });
}

}  // namespace harness
