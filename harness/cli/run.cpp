#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <iostream>

#include "cli/commands.h"
#include "output/console.h"
#include "output/output_file.h"
#include "output/results_files.h"
#include "supervisor/errors.h"
#include "supervisor/interrupts.h"
#include "supervisor/runner.h"
#include "values/text.h"

namespace harness {
namespace {

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

// What only a run needs of a case: its subjects, and room in this machine's memory.
void check_runnable(const RunnerOptions& options, const ScenarioFile& file, const Case& scenario,
                    const Outline& outline) {
  for (const Step& step : scenario.steps) {
    const auto* restart = std::get_if<op::Restart>(&step.operation);
    if (restart && restart->subject) Runner::restart_subject(*restart->subject, file, options);
  }
  const double memory =
      static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  if (outline.peak_bytes > memory) {
    throw ScenarioError(outline.peak_where,
                        "the ranks would hold " + show_bytes(outline.peak_bytes) + " between them",
                        "the limit is this machine's memory, " + show_bytes(memory));
  }
}

std::string rerun_command(const Arguments& arguments, const SelectedCase& selected) {
  const char* wrapper = std::getenv("SHARDPROOF_COMMAND");
  std::string file = selected.file->path;
  if (file.starts_with('-')) file.insert(0, "./");
  std::vector<std::string> words = {wrapper != nullptr ? wrapper : "shardproof", "run", file};
  const Arguments defaults;
  const auto add = [&](const char* flag, const std::string& value, const std::string& usual) {
    if (value != usual) words.insert(words.end(), {flag, value});
  };
  add("--filter", selected.name, selected.file->scenario.name());
  add("--subject", arguments.subject, defaults.subject);
  add("--python", arguments.python, defaults.python);
  add("--backend", arguments.backend, defaults.backend);
  add("--device", arguments.device, defaults.device);
  add("--seed", std::to_string(arguments.seed), "");
  if (arguments.no_skips) words.emplace_back("--no-skips");
  if (arguments.no_known_failures) words.emplace_back("--no-known-failures");
  for (std::string& word : words) word = shell_word(word);
  return join(words, " ");
}

std::optional<OutputFile> output_file(const std::string& path) {
  return path.empty() ? std::nullopt : std::optional(OutputFile(path));
}

}  // namespace

int run_command(const Arguments& arguments) {
  if (arguments.backend == "nccl" && arguments.device != "cuda") {
    throw UsageError("--backend nccl needs --device cuda");
  }
  const RunnerOptions options{find_subject(arguments.subject, {}, arguments.python),
                              arguments.python,
                              {arguments.backend, arguments.device},
                              arguments.seed,
                              !arguments.no_known_failures};
  const std::vector<SelectedCase> cases = select_cases({arguments.paths,
                                                        arguments.filters,
                                                        {arguments.seed, arguments.device},
                                                        std::bind_front(check_runnable, options)});
  const std::optional<OutputFile> json = output_file(arguments.json);
  const std::optional<OutputFile> junit = output_file(arguments.junit);

  catch_interrupts();
  Scratch scratch(arguments.scratch, arguments.keep);
  RunSummary run{.subject = options.subject.name,
                 .platform = options.platform,
                 .seed = arguments.seed,
                 .no_skips = arguments.no_skips,
                 .started = utc_now(),
                 .selected = cases.size()};
  Console console(run, arguments.verbose);
  const auto start = Clock::now();
  std::exception_ptr early_end;
  try {
    Runner runner(options, scratch);
    for (const SelectedCase& selected : cases) {
      console.starting(selected.file->scenario.name(), selected.name);
      run.cases.push_back(runner.run(selected));
      run.cases.back().rerun = rerun_command(arguments, selected);
      console.finished(run.cases.back());
    }
  } catch (const std::exception& error) {
    run.aborted = error.what();
    early_end = std::current_exception();
  }
  run.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  console.conclude();
  if (arguments.keep) std::cout << "kept " << printable(scratch.root().string()) << '\n';
  if (json) json->write(results_json(run));
  if (junit) junit->write(results_junit(run));
  if (early_end) std::rethrow_exception(early_end);
  if (run.failures() > 0) return kFailed;
  return run.count(Verdict::skip) == cases.size() ? kAllSkipped : kFine;
}

}  // namespace harness
