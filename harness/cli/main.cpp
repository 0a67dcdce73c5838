// The entry point of the `shardproof` binary: it parses the command line and runs a command.
#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "cli/build_name.h"
#include "cli/checkpoint_commands.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cli/init.h"
#include "cli/options.h"
#include "cli/report_commands.h"
#include "cli/repro.h"
#include "cli/serve.h"
#include "network/admission.h"
#include "process/child.h"
#include "resume/keeper.h"
#include "scenario/grammar.h"
#include "supervisor/interrupts.h"
#include "supervisor/scratch.h"
#include "values/errors.h"
#include "values/text.h"
#include "warden/warden.h"

namespace harness {
namespace {

// A help formatter that prints the footer as it is written. Later releases of CLI11 would otherwise
// reflow the examples.
class VerbatimFooter : public CLI::Formatter {
  std::string make_footer(const CLI::App* /*app*/) const override { return ""; }
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    const std::string page = Formatter::make_help(app, std::move(name), mode);
    return std::string(trim(page)) + "\n\n" + app->get_footer() + "\n";
  }
};

void add_resume_options(CLI::App& resume, Arguments& arguments) {
  resume.add_option("COMMAND", arguments.program,
                    "The training command; {out} names its checkpoint folder");
  resume.add_option("--again", arguments.again, "The command that resumes, if it is another")
      ->type_name("COMMAND");
  resume.add_flag("--power-cut", arguments.power_cut, "Also try what a power cut leaves");
  resume
      .add_option("--timeout", arguments.timeout, "For one start (default: from the recorded run)")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.001, 604'800.0).description(""));
  resume.add_option("--keep", arguments.keep_folder, "Keep each failing folder here")
      ->type_name("DIR");
  resume
      .add_option("-j,--jobs", arguments.jobs, "How many starts may load their libraries at a time")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""))
      ->capture_default_str();
  add_output_options(resume, arguments);
  resume.add_flag("-v,--verbose", arguments.verbose, "Show the verdict of every moment");
}

void add_explore_options(CLI::App& explore, Arguments& arguments) {
  const CLI::Validator count = CLI::Range(1, 10'000'000).description("");
  explore.add_option("--cases", arguments.cases, "How many to run")
      ->check(count)
      ->capture_default_str();
  explore.add_option("--out", arguments.out, "Where failing scenarios are written")
      ->type_name("DIR")
      ->capture_default_str();
  explore.add_option("--failures", arguments.failures, "Stop after this many")
      ->check(count)
      ->capture_default_str();
  explore.add_flag("--faults", arguments.faults, "Try async saves, faults and damage");
  explore.add_option("--shrink-seconds", arguments.shrink_seconds, "Time for shrinking each")
      ->check(CLI::Range(0, 86'400).description(""))
      ->capture_default_str();
}

void add_bench_options(CLI::App& bench, Arguments& arguments) {
  bench.add_option("--against", arguments.against, "A second subject, run in turns with the first")
      ->type_name("SUBJECT");
  bench.add_option("--repetitions", arguments.repetitions, "Samples of each step")
      ->check(CLI::Range(1, 10'000).description(""))
      ->capture_default_str();
  bench.add_option("--cache", arguments.cache, "The state of the page cache before a load")
      ->check(CLI::IsMember({"warm", "cold"}))
      ->capture_default_str();
  bench.add_option("--benchmark-json", arguments.benchmark_json, "Write Google Benchmark's JSON")
      ->type_name("FILE");
}

// Returns a hint for a parse error, such as the option or command that was probably meant. CLI11
// only lists the arguments that it did not expect.
std::string hint_for_extras(const CLI::App& app) {
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands()[0];
  const std::vector<std::string> extras = app.remaining(true);
  if (extras.empty()) return "see --help";
  std::vector<std::string> choices;
  for (const CLI::Option* option : command.get_options()) choices.push_back(option->get_name());
  if (&command == &app) {
    choices.clear();
    for (const CLI::App* each : app.get_subcommands({})) {
      if (!each->get_group().empty()) choices.push_back(each->get_name());
    }
  }
  return suggest(extras[0], choices);
}

// Runs the command that `argv` names. The first few commands bypass CLI11: report and compare parse
// their own arguments, and the others are internal ones that the harness itself starts.
int dispatch(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "report" || first == "compare") run_report_command({argv + 1, argv + argc});
  if (first == "cleaner") run_cleaner(inherited_socket());
  if (first == "keeper" && argc > 3)
    resume::run_keeper(inherited_socket(), argv[2], {argv + 3, argv + argc});
  if (first == "warden") {
    run_warden(argc == 4 ? join_supervisor(Address::parse(argv[2]), argv[3]) : inherited_socket());
  }
  if (first == "forked-warden" && argc == 4) {
    run_warden(inherited_socket(), ForkedChild{std::stoi(argv[2]), std::stoi(argv[3])});
  }

  Arguments arguments;
  CLI::App app("Tests distributed state dicts on real processes.", "shardproof");
  app.set_version_flag("--version",
                       std::string("shardproof " SHARDPROOF_VERSION " (") + build_name() + ")");
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<VerbatimFooter>());
  CLI::App& resume = *app.add_subcommand(
      "resume", "Test that a training command resumes, wherever it is interrupted");
  add_resume_options(resume, arguments);
  CLI::App& run = *app.add_subcommand("run", "Run scenarios");
  add_selection_options(run, arguments);
  add_value_options(run, arguments);
  add_run_options(run, arguments);
  run.add_option("-j,--jobs", arguments.jobs, "How many cases run at a time")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""))
      ->capture_default_str()
      ->excludes("--launcher");
  CLI::App& list = *app.add_subcommand("list", "Validate scenarios and list their cases");
  add_selection_options(list, arguments);
  add_value_options(list, arguments);
  list.add_flag("-v,--verbose", arguments.verbose, "Show ranks and descriptions too");
  CLI::App& bench = *app.add_subcommand("bench", "Time the steps that are marked measure");
  add_selection_options(bench, arguments);
  add_bench_options(bench, arguments);
  add_value_options(bench, arguments);
  add_run_options(bench, arguments);
  CLI::App& explore = *app.add_subcommand("explore", "Run random scenarios, and shrink a failure");
  add_explore_options(explore, arguments);
  add_value_options(explore, arguments);
  add_run_options(explore, arguments);
  ChosenCommand chosen;
  add_repro_command(app, chosen);
  add_init_command(app, chosen);
  add_serve_command(app, chosen);
  add_checkpoint_commands(app, chosen);
  app.add_subcommand("report", "Turn results files into a dashboard with a history");
  app.add_subcommand("compare", "Fail on a new failure, or a regression in time or memory");
  CLI::App& schema = *app.add_subcommand("schema", "Print the JSON Schema of scenario files");
  schema.footer(help::kSchema);
  app.footer(help::kOverview);
  resume.footer(help::kResume);
  run.footer(help::kRun);
  list.footer(help::kList);
  bench.footer(help::kBench);
  explore.footer(help::kExplore);
  // The user's command is taken as it is. CLI11 would read a word in brackets as a list.
  char** const end_of_options = std::find(argv, argv + argc, std::string_view("--"));
  const std::vector<std::string> program(std::min(end_of_options + 1, argv + argc), argv + argc);
  try {
    app.parse(first == "resume" ? static_cast<int>(end_of_options - argv) : argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string cause = error.what();
    if (cause.starts_with("shardproof: ")) cause.erase(0, cause.find(' ') + 1);
    const bool lacks_separator = !arguments.program.empty() && program.empty();
    throw UsageError(cause + "; " +
                     (lacks_separator ? "put -- before the command" : hint_for_extras(app)));
  }
  arguments.timed = bench.parsed();
  if (resume.parsed()) {
    arguments.program.insert(arguments.program.end(), program.begin(), program.end());
    return resume_command(arguments);
  }
  if (bench.parsed()) return bench_command(arguments);
  if (run.parsed()) return run_command(arguments);
  if (explore.parsed()) return explore_command(arguments);
  if (list.parsed()) return list_command(arguments);
  if (schema.parsed()) return (std::cout << json_schema() << '\n').flush() ? kFine : kHarnessFailed;
  if (chosen) return chosen();
  std::cerr << app.help();
  return kBadUsage;
}

int print_error(const std::exception& error, int status) {
  std::cerr << "shardproof: " << printable(error.what()) << '\n';
  return status;
}

}  // namespace
}  // namespace harness

int main(int argc, char** argv) {
  using namespace harness;
  // An ignored SIGCHLD is inherited from the parent, and would discard children's exit statuses.
  std::signal(SIGCHLD, SIG_DFL);
  try {
    end_with_caller();
    return dispatch(argc, argv);
  } catch (const UsageError& error) {
    return print_error(error, kBadUsage);
  } catch (const Interrupted& interrupt) {
    return print_error(interrupt, 128 + interrupt.signal);
  } catch (const std::exception& error) {
    return print_error(error, kHarnessFailed);
  }
}
