#include "resume/program_cases.h"

#include <algorithm>

#include "scenario/parse_expect.h"
#include "values/errors.h"
#include "verdict/known_failures.h"

namespace harness::resume {
namespace {

bool covers_text(const KnownFailure& known, Verdict verdict, const std::string& text) {
  if (std::ranges::count(known.verdicts, verdict) == 0) return false;
  return message_matches(verdict == Verdict::error   ? known.exception
                         : verdict == Verdict::wrong ? known.message
                                                     : "",
                         text);
}

// A case is `known` if its entries cover what every failing start has shown.
void apply_program_failures(std::vector<KnownFailure> entries, const std::string& name,
                            CaseResult& result) {
  std::erase_if(entries, [&](const KnownFailure& known) {
    return std::ranges::count(known.program_cases, name) == 0 ||
           !applies_to(known, result.subject, result.versions, "");
  });
  if (entries.empty() || result.verdict == Verdict::skip) return;
  const KnownFailure* first_used = nullptr;
  for (const ProgramResult::Finding& finding : result.program.value().findings) {
    for (const std::string& text : finding.texts) {
      const auto entry = std::ranges::find_if(entries, [&](const KnownFailure& known) {
        return covers_text(known, finding.verdict, text);
      });
      if (entry == entries.end()) return;
      if (first_used == nullptr) first_used = &*entry;
    }
  }
  result.known_failure = first_used == nullptr ? entries.front() : *first_used;
  result.verdict = first_used == nullptr ? Verdict::fixed : Verdict::known;
}

void run_one_program(std::span<const SelectedCase> cases, const ProgramCaseOptions& options,
                     Scratch& scratch, const ProgramCaseObserver& observer) {
  const ScenarioFile& file = *cases.front().file;
  const Case parsed = file.scenario.make_case(cases.front().index);
  const Program& program = parsed.program.value();
  ResumeOptions check{.command = program.command,
                      .again = program.again,
                      .working_folder = absolute(file.path).parent_path(),
                      .timeout = program.timeout,
                      .jobs = options.jobs};
  if (options.python.find('/') != std::string::npos) {
    check.first_on_path = std::filesystem::absolute(options.python).parent_path();
  }
  for (const SelectedCase& each : cases) check.cases.push_back(each.program_case);
  size_t done = 0;
  const auto finish = [&](CaseResult result) {
    const SelectedCase& selected = cases[done++];
    result.name = selected.name;
    result.file = file.path;
    result.description = parsed.description;
    result.source = parsed.source;
    observer.finished(selected, std::move(result));
  };
  try {
    check_resume(
        check, scratch,
        {.progress = [&](const std::string& line) { observer.progress(cases[done], line); },
         .finished =
             [&](CaseResult result) {
               if (options.known_failures)
                 apply_program_failures(parsed.known_failures, cases[done].program_case, result);
               finish(std::move(result));
             }});
  } catch (const UsageError& error) {
    for (std::string text = error.what(); done < cases.size();
         text = text.substr(0, text.find('\n'))) {
      finish({.verdict = Verdict::error,
              .subject = "program",
              .program = ProgramResult{"not tested", text}});
    }
  }
}

}  // namespace

void run_program_cases(std::span<const SelectedCase> cases, const ProgramCaseOptions& options,
                       Scratch& scratch, const ProgramCaseObserver& observer) {
  while (!cases.empty()) {
    const auto other = std::ranges::find_if(cases, [&](const SelectedCase& each) {
      return each.file != cases.front().file || each.index != cases.front().index;
    });
    const auto count = static_cast<size_t>(other - cases.begin());
    run_one_program(cases.first(count), options, scratch, observer);
    cases = cases.subspan(count);
  }
}

}  // namespace harness::resume
