#include <iostream>

#include "bench/benchmark_runner.h"
#include "bench/payload.h"
#include "cli/commands.h"
#include "cli/session.h"

namespace harness {

int bench_command(const Arguments& arguments) {
#ifndef NDEBUG
  std::cerr << "shardproof: warning: this is a debug build, whose timings mean little\n";
#endif
  const RunnerOptions options = runner_options(arguments);
  BenchOptions bench{.repetitions = arguments.repetitions};
  if (!arguments.against.empty()) {
    bench.against = find_subject(arguments.against, {}, arguments.python);
  }
  SelectionOptions selection = runnable_selection(arguments, options);
  selection.check = [runnable = selection.check, settings = selection.settings](
                        const ScenarioFile& file, const Case& scenario,
                        const CaseAnalysis& analysis) {
    runnable(file, scenario, analysis);
    payloads_of(scenario, settings, analysis);
  };
  const std::vector<SelectedCase> cases = select_cases(selection);

  note_subject(arguments);
  Session session(arguments, options, cases.size());
  bench.progress = [&](const std::string& activity) { session.starting("", activity); };
  bench.so_far = [&](const SelectedCase& selected, CaseResult result) {
    session.unfinished(selected, std::move(result));
  };
  bench.copy_floors = [&](std::map<std::string, double> rates) {
    session.note_device_copies(std::move(rates));
  };
  return session.run([&](CaseRunner& runner) {
    BenchmarkRunner benchmarks(runner, options, bench);
    for (const SelectedCase& selected : cases) session.finished(selected, benchmarks.run(selected));
  });
}

}  // namespace harness
