#include <algorithm>
#include <iostream>

#include "cli/commands.h"
#include "cli/session.h"
#include "resume/program_cases.h"
#include "supervisor/parallel_run.h"
#include "values/text.h"

namespace harness {

int run_command(const Arguments& arguments) {
  RunnerOptions options = runner_options(arguments);
  std::vector<SelectedCase> cases = select_cases(runnable_selection(arguments, options));
  if (std::ranges::any_of(cases, [](const auto& each) { return each.program_case.empty(); })) {
    note_subject(arguments);
  } else {
    options.subject = {.name = "program"};
  }
  Session session(arguments, options, cases.size());
  // Programs come last, and have the machine to themselves.
  const auto last = std::ranges::stable_partition(
      cases, [](const SelectedCase& each) { return each.program_case.empty(); });
  const std::vector<SelectedCase> programs(last.begin(), last.end());
  cases.erase(last.begin(), last.end());
  std::string repro;  // For the first failure that can be shrunk.
  const auto finished = [&](const SelectedCase& each, CaseResult result) {
    if (repro.empty() && result.step > 0 && result.verdict != Verdict::known) {
      repro = repro_command(arguments, each);
    }
    session.finished(each, std::move(result));
  };
  const int status = session.run([&](CaseRunner& runner) {
    run_cases(
        runner, cases, arguments.jobs,
        {.awaited =
             [&](const SelectedCase& each) { session.starting(each.scenario_name(), each.name); },
         .finished = finished});
    resume::run_program_cases(
        programs, {arguments.python, arguments.jobs, options.known_failures}, session.scratch(),
        {.progress =
             [&](const SelectedCase& each, const std::string& line) {
               session.starting(each.scenario_name(), each.scenario_name() + "  " + line);
             },
         .finished = finished});
  });
  if (!repro.empty()) std::cout << "for a bug report: " << printable(repro) << '\n';
  return status;
}

}  // namespace harness
