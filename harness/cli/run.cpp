#include "cli/commands.h"
#include "cli/session.h"
#include "supervisor/parallel_run.h"

namespace harness {

int run_command(const Arguments& arguments) {
  const RunnerOptions options = runner_options(arguments);
  const std::vector<SelectedCase> cases = select_cases(runnable_selection(arguments, options));
  Session session(arguments, options, cases.size());
  return session.run([&](CaseRunner& runner) {
    run_cases(
        runner, cases, arguments.jobs,
        {.awaited =
             [&](const SelectedCase& each) { session.starting(each.scenario_name(), each.name); },
         .finished = std::bind_front(&Session::finished, &session)});
  });
}

}  // namespace harness
