#include "cli/options.h"

#include <CLI/CLI.hpp>
#include <charconv>

namespace harness {
namespace {

std::string check_seed(const std::string& text) {
  uint64_t seed = 0;
  const char* end = text.data() + text.size();
  const auto [next, problem] = std::from_chars(text.data(), end, seed);
  return problem == std::errc() && next == end ? "" : "must be a whole number from 0 to 2^64 - 1";
}

}  // namespace

void add_selection_options(CLI::App& command, Arguments& arguments) {
  command.add_option("PATH", arguments.paths,
                     "Scenario files or folders (default: the bundled ones)");
  command
      .add_option("--filter", arguments.filters, "Only cases whose name matches; may be repeated")
      ->type_name("GLOB")
      ->allow_extra_args(false);
}

void add_value_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--device", arguments.device, "Where tensors live unless a scenario says")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->capture_default_str();
  command.add_option("--seed", arguments.seed, "Decides the generated values")
      ->check(check_seed)
      ->capture_default_str();
}

void add_output_options(CLI::App& command, Arguments& arguments) {
  command.add_option("--json", arguments.json, "Write the results as JSON")->type_name("FILE");
  command.add_option("--junit", arguments.junit, "Write the results as JUnit XML")
      ->type_name("FILE");
  command
      .add_option("--scratch", arguments.scratch,
                  "Where checkpoints and logs go (default: $TMPDIR)")
      ->type_name("DIR");
}

void add_run_options(CLI::App& run, Arguments& arguments) {
  run.add_option("--subject", arguments.subject, "What to test")
      ->type_name("reference|pytorch|FILE.py|EXECUTABLE")
      ->each([&](const std::string& /*subject*/) { arguments.is_subject_given = true; })
      ->capture_default_str();
  run.add_option("--python", arguments.python, "The interpreter for a Python subject")
      ->type_name("EXE")
      ->capture_default_str();
  run.add_option("--restart-python", arguments.restart_python,
                 "The interpreter for the ranks after a restart step")
      ->type_name("EXE");
  run.add_option("--backend", arguments.backend, "The c10d backend")
      ->check(CLI::IsMember({"gloo", "nccl"}))
      ->capture_default_str();
  add_output_options(run, arguments);
  CLI::Option* launcher =
      run.add_option("--launcher", arguments.launcher,
                     "Start the ranks through this, as in \"mpirun -n {ranks}\"")
          ->type_name("COMMAND");
  run.add_option("--listen", arguments.listen,
                 "This host's address for ranks on other hosts (default: loopback only)")
      ->type_name("HOST[:PORT]")
      ->needs(launcher);
  run.add_option("--launch-timeout", arguments.launch_timeout,
                 "Seconds for the launcher to start the ranks")
      ->check(CLI::Range(1, 604'800).description(""))
      ->capture_default_str()
      ->needs(launcher);
  run.add_flag("--keep", arguments.keep, "Keep all checkpoints and logs");
  run.add_flag("--no-skips", arguments.no_skips, "A skipped case fails the run");
  run.add_flag("--no-known-failures", arguments.no_known_failures,
               "Ignore [[known_failure]] entries");
  run.add_flag("--no-fork-server", arguments.no_fork_server,
               "Start each rank afresh, which is slower");
  run.add_flag("-v,--verbose", arguments.verbose, "Show every case");
}

}  // namespace harness
