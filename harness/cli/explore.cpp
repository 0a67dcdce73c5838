#include <fmt/format.h>

#include <cctype>
#include <iostream>

#include "cli/commands.h"
#include "cli/session.h"
#include "explore/draft.h"
#include "explore/random_scenario.h"
#include "explore/shrink.h"
#include "explore/toml_text.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

// Returns a string that is equal for failures that count as the same: they have the same verdict at
// the same kind of operation and, unless the first problem is about a state, its message starts
// with the same letters. Returns an empty string if the case has no problems.
std::string signature(const CaseResult& result) {
  constexpr size_t kLetters = 40;
  if (result.problems.empty()) return "";
  const Finding& first = result.problems[0].finding;
  std::string letters;
  for (const unsigned char c : first.state.empty() ? first.text : "") {
    if (std::isalpha(c) != 0 && letters.size() < kLetters) letters += static_cast<char>(c);
  }
  return fmt::format("{} {} {}", name(result.verdict), result.op, letters);
}

// Runs random scenarios, and saves and shrinks those that fail.
class Explorer {
 public:
  Explorer(const Arguments& arguments, Session& session, CaseRunner& runner)
      : arguments_(arguments), session_(session), runner_(runner) {}

  // Runs the random scenario with that number. A scenario that fails is written to a file, and
  // shrunk if its signature is new. Returns false once enough failures have been found.
  bool explore(uint64_t number) {
    path_ = std::filesystem::path(arguments_.out) /
            fmt::format("seed_{}_{}_{}.toml", arguments_.seed,
                        arguments_.faults ? "faults" : "case", number);
    TomlValue document =
        random_scenario(scenario_name(path_), number, settings_, arguments_.faults);
    SelectedCase selected = select(document);
    session_.starting("random scenarios", selected.name);
    CaseResult result = run_or_save(selected);
    if (!result.problems.empty()) {
      // Write the scenario before shrinking it, so that an interrupted run does not lose it.
      const OutputFile file(path_, OutputFile::Kind::explored_scenario);
      file.write(selected.file->scenario.source());
      if (signatures_.insert(signature(result)).second) {
        std::cerr << printable(fmt::format("shrinking {}\n", path_.string()));
        reduce(std::move(document), file, result);
      }
    }
    session_.finished(selected, std::move(result));
    return session_.failures() < arguments_.failures;
  }

 private:
  SelectedCase select(const TomlValue& document) const {
    const auto file = std::make_shared<const ScenarioFile>(
        ScenarioFile{path_, {scenario_name(path_), toml_text(document)}});
    const Case scenario = file->scenario.make_case(0);
    return {file, 0, scenario.name, scenario.description, analyze_case(scenario, settings_)};
  }

  // Runs the case. If the harness itself throws, the scenario is written to its file first, so that
  // the failure can be reproduced.
  CaseResult run_or_save(const SelectedCase& selected) {
    try {
      return runner_.run(selected);
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception&) {
      OutputFile(path_, OutputFile::Kind::explored_scenario)
          .write(selected.file->scenario.source());
      throw;
    }
  }

  // Shrinks `document`, giving up when --shrink-seconds have passed. `file` and `result` always
  // reflect the smallest failing document found so far.
  void reduce(TomlValue document, const OutputFile& file, CaseResult& result) {
    const auto deadline = seconds_from_now(arguments_.shrink_seconds);
    shrink(std::move(document), [&](TomlValue candidate) -> std::optional<TomlValue> {
      if (Clock::now() > deadline) return std::nullopt;
      auto valid = complete_draft(std::move(candidate), scenario_name(path_), settings_);
      if (!valid) return std::nullopt;
      const SelectedCase selected = select(*valid);
      CaseResult again = runner_.run(selected);
      if (signature(again) != signature(result)) return std::nullopt;
      file.write(selected.file->scenario.source());
      result = std::move(again);
      return valid;
    });
  }

  const Arguments& arguments_;
  Session& session_;
  CaseRunner& runner_;
  ModelSettings settings_{arguments_.seed, arguments_.device};
  std::filesystem::path path_;
  std::set<std::string> signatures_;
};

}  // namespace

int explore_command(const Arguments& arguments) {
  note_subject(arguments);
  Session session(arguments, runner_options(arguments), arguments.cases);
  return session.run([&](CaseRunner& runner) {
    Explorer explorer(arguments, session, runner);
    for (uint64_t number = 0; number < arguments.cases && explorer.explore(number);) ++number;
  });
}

}  // namespace harness
