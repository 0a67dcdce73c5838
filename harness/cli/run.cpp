#include <unistd.h>

#include "cli/commands.h"
#include "cli/session.h"
#include "values/text.h"

namespace harness {
namespace {

// What only a run needs of a case: its subjects, and room in this machine's memory.
void check_runnable(const RunnerOptions& options, const ScenarioFile& file, const Case& scenario,
                    const Outline& outline) {
  check_subjects(options, file, scenario);
  const double memory =
      static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  if (outline.peak_bytes > memory && options.platform.launcher.command.empty()) {
    throw ScenarioError(outline.peak_where,
                        "the ranks would hold " + show_bytes(outline.peak_bytes) + " between them",
                        "the limit is this machine's memory, " + show_bytes(memory));
  }
}

}  // namespace

int run_command(const Arguments& arguments) {
  const RunnerOptions options = runner_options(arguments);
  const std::vector<SelectedCase> cases = select_cases({arguments.paths,
                                                        arguments.filters,
                                                        {arguments.seed, arguments.device},
                                                        std::bind_front(check_runnable, options)});
  Session session(arguments, options, cases.size());
  return session.run([&](Runner& runner) {
    for (const SelectedCase& selected : cases) {
      session.starting(selected.file->scenario.name(), selected.name);
      session.finished(selected, runner.run(selected));
    }
  });
}

}  // namespace harness
