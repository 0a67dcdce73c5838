#include "cli/repro.h"

#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cctype>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/session.h"
#include "repro/plan.h"
#include "supervisor/installation.h"
#include "supervisor/interrupts.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr const char* kReproFooter = R"(Examples:
  shardproof repro scenarios/catalogue/integer_key.toml --subject pytorch

It takes the first selected case that fails, known failures included.

Exit status: 0 the script fails as the case does; 1 no such script could be
written, and the report says why; 2 bad usage, a bad scenario, or no case
fails; 3 the harness or its environment failed.)";

// The status with which run_repro.py says that it has no confirmed script.
constexpr int kNotConfirmed = 10;

struct ReproArguments {
  Arguments run;
  std::string out;
  double shrink_seconds = 60;
};

std::filesystem::path report_beside(std::filesystem::path script) {
  return script.replace_extension(".md");
}

// A link counts even if it leads nowhere.
bool is_taken(const std::filesystem::path& file) {
  std::error_code ignored;
  return exists(symlink_status(file, ignored));
}

// Throws UsageError unless the script and its report can be made as new files.
void check_new_script(const std::filesystem::path& script) {
  if (script.extension() != ".py") {
    throw UsageError("--out names the script, so " + quote(script.string()) + " must end in .py");
  }
  for (const std::filesystem::path& file : {script, report_beside(script)}) {
    if (is_taken(file)) {
      throw UsageError(quote(file.string()) + " exists, and would be lost; choose another --out");
    }
  }
  const std::filesystem::path folder = absolute(script).parent_path();
  std::error_code problem;
  create_directories(folder, problem);
  if (problem || ::access(folder.c_str(), W_OK) != 0) {
    throw UsageError("cannot write " + quote(script.string()) + ": " +
                     (problem ? problem.message() : "its folder is not writable"));
  }
}

// The prefix keeps a scenario's name, such as "random", from hiding a module that PyTorch imports.
std::filesystem::path free_script_name(const std::filesystem::path& scenario) {
  std::string stem = "repro_" + scenario.stem().string();
  std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  std::filesystem::path script = stem + ".py";
  for (int number = 2; is_taken(script) || is_taken(report_beside(script)); ++number) {
    script = fmt::format("{}_{}.py", stem, number);
  }
  return script;
}

// Has the Python package write the script and the report, and returns the exit status.
int write_reproducer(const Json& plan, const std::string& python, const Scratch& scratch,
                     const std::filesystem::path& script) {
  const std::filesystem::path file = scratch.root() / "plan.json";
  if (!(std::ofstream(file) << plan.dump(-1, ' ', false, Json::error_handler_t::replace)).flush()) {
    throw std::runtime_error("cannot write " + quote(file.string()));
  }
  std::cout << std::flush;
  const Child writer({.command = {python, "-B", bundled("python") / "run_repro.py", file, script},
                      .environment = {{"TMPDIR", scratch.root()}},
                      .dies_with_parent = true});
  std::optional<std::string> end;
  while (!(end = writer.wait(0.1))) check_interrupts();
  if (end == "exited with status 0") return kFine;
  if (end == fmt::format("exited with status {}", kNotConfirmed)) return kFailed;
  throw std::runtime_error("the program that writes the reproducer " + *end);
}

int repro(ReproArguments& own) {
  Arguments& arguments = own.run;
  arguments.no_known_failures = true;
  const RunnerOptions options = runner_options(arguments);
  std::vector<SelectedCase> cases = select_cases(runnable_selection(arguments, options));
  std::erase_if(cases, [](const SelectedCase& each) { return !each.program_case.empty(); });
  if (cases.empty()) {
    throw UsageError(
        "a [program] scenario cannot be put in a script, since it runs a command of your own; give "
        "that command to `shardproof resume --keep DIR`, which keeps each failing folder");
  }
  check_new_script(own.out.empty() ? free_script_name(cases[0].file->path).string() : own.out);

  note_subject(arguments);
  std::optional<FailedCase> failed;
  std::string source;
  Session session(arguments, options, cases.size());
  session.run([&](CaseRunner& runner) {
    for (auto each = cases.begin(); each != cases.end() && !failed; ++each) {
      session.starting(each->scenario_name(), each->name);
      CaseResult result = runner.run(*each);
      if (!result.problems.empty()) failed = {*each, result};
      session.finished(*each, std::move(result));
    }
    if (!failed) return;
    source = failed->result.source;
    session.starting("", "shrinking");  // This also prints the passes so far.
    failed = smallest_case(*failed, runner, {arguments.seed, arguments.device}, own.shrink_seconds);
  });
  if (!failed) throw UsageError("no selected case fails, so there is nothing to reproduce");

  std::cout << "writing a reproducer for " << printable(failed->selected.name) << '\n';
  Json plan = plan_of(*failed, options);
  plan["source"] = source;
  plan["scratch"] = session.scratch().root();
  return write_reproducer(
      plan, options.python, Scratch(arguments.scratch, false),
      own.out.empty() ? free_script_name(failed->selected.file->path).string() : own.out);
}

}  // namespace

void add_repro_command(CLI::App& app, ChosenCommand& chosen) {
  const auto arguments = std::make_shared<ReproArguments>();
  CLI::App& command =
      *app.add_subcommand("repro", "Shrink a failing case, and write a script for a bug report");
  add_selection_options(command, arguments->run);
  command.get_option("PATH")->required()->description("Scenario files or folders");
  command
      .add_option("--out", arguments->out,
                  "The script, beside which the report goes (default: repro_SCENARIO.py)")
      ->type_name("FILE.py");
  command.add_option("--shrink-seconds", arguments->shrink_seconds, "Time for shrinking")
      ->check(CLI::Range(0, 86'400).description(""))
      ->capture_default_str();
  add_value_options(command, arguments->run);
  add_run_options(command, arguments->run);
  command.footer(kReproFooter);
  command.callback([&chosen, arguments] { chosen = [arguments] { return repro(*arguments); }; });
}

}  // namespace harness
