#include "cli/commands.h"
#include "cli/session.h"

namespace harness {

int run_command(const Arguments& arguments) {
  const RunnerOptions options = runner_options(arguments);
  const std::vector<SelectedCase> cases = select_cases(runnable_selection(arguments, options));
  Session session(arguments, options, cases.size());
  return session.run([&](Runner& runner) {
    for (const SelectedCase& selected : cases) {
      session.starting(selected.scenario_name(), selected.name);
      session.finished(selected, runner.run(selected));
    }
  });
}

}  // namespace harness
