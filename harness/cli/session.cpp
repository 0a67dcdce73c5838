#include "cli/session.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <iostream>

#include "cli/build_name.h"
#include "cli/declared_tree.h"
#include "network/host_address.h"
#include "network/tcp.h"
#include "results/provenance.h"
#include "results/results_files.h"
#include "supervisor/installation.h"
#include "supervisor/interrupts.h"
#include "supervisor/rank_environment.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

// After writing partial results, wait this many times as long as the writing took before writing
// again. Otherwise a run of thousands of quick cases would be slowed down.
constexpr int kWritePauseFactor = 20;

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

// Returns a shell command that gives only this case to `command`, with the same subject and seed.
std::string command_for_case(const char* command, const Arguments& arguments,
                             const SelectedCase& selected) {
  std::string file = selected.file->path;
  if (file.starts_with('-')) file.insert(0, "./");
  std::vector<std::string> words = {command, file};
  const Arguments defaults;
  const auto add = [&](const char* flag, const std::string& value, const std::string& usual) {
    if (value != usual) words.insert(words.end(), {flag, value});
  };
  const Scenario& scenario = selected.file->scenario;
  add("--filter", selected.name_in_file(), scenario.name());
  add("--subject", arguments.subject, defaults.subject);
  add("--python", arguments.python, defaults.python);
  add("--restart-python", arguments.restart_python, defaults.restart_python);
  add("--backend", arguments.backend, defaults.backend);
  add("--device", arguments.device, defaults.device);
  add("--launcher", arguments.launcher, defaults.launcher);
  add("--listen", arguments.listen, defaults.listen);
  if (!arguments.launcher.empty()) add("--scratch", arguments.scratch, defaults.scratch);
  add("--seed", std::to_string(arguments.seed), "");
  if (arguments.no_skips) words.emplace_back("--no-skips");
  if (arguments.no_known_failures) words.emplace_back("--no-known-failures");
  if (arguments.no_fork_server) words.emplace_back("--no-fork-server");
  return shell_command(words, true);
}

Launcher launcher_of(const Arguments& arguments) {
  Launcher launcher{.command = arguments.launcher, .seconds_to_start = arguments.launch_timeout};
  if (arguments.listen.empty()) return launcher;
  Address address = Address::parse(arguments.listen);
  const auto numeric_address = [&] { return own_address(listen_on(address).get()); };
  bool is_local = false;
  try {
    if (is_own_host_name(address.host) && is_loopback(numeric_address())) {
      address.host = address_for_other_hosts();
    }
    // For a wildcard, check now that this host has an address to give to others; the call throws if
    // not.
    if (is_wildcard(numeric_address())) address_for_other_hosts();
    is_local = is_loopback(numeric_address());
  } catch (const std::runtime_error& error) {
    throw UsageError(std::string(error.what()) + "; --listen takes an address of this host");
  }
  launcher.listen = address.text();
  if (!is_local && arguments.scratch.empty()) {
    throw UsageError("ranks on other hosts need --scratch DIR, a folder that all hosts share");
  }
  return launcher;
}

void check_runnable(const RunnerOptions& options, const ScenarioFile& file, const Case& scenario,
                    const CaseAnalysis& analysis) {
  check_subjects(options, file, scenario);
  const double memory =
      static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * static_cast<double>(::sysconf(_SC_PAGESIZE));
  if (analysis.peak_host_bytes > memory && options.platform.launcher.command.empty()) {
    throw ScenarioError(
        analysis.peak_where,
        "the ranks would hold " + show_bytes(analysis.peak_host_bytes) + " between them",
        "the limit is this machine's memory, " + show_bytes(memory));
  }
}

void require_distinct(std::vector<std::filesystem::path> files) {
  std::erase(files, "");
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path& file : files) {
    std::error_code unresolved;
    const auto real =
        std::filesystem::weakly_canonical(std::filesystem::absolute(file), unresolved);
    if (!seen.insert(unresolved ? file : real).second) {
      throw UsageError("two kinds of results name the same file, " + quote(file.string()));
    }
  }
}

void warn_if_in_memory(const std::filesystem::path& scratch) {
  struct statfs status{};
  if (::statfs(scratch.c_str(), &status) == 0 && status.f_type == TMPFS_MAGIC) {
    std::cerr << "shardproof: warning: the checkpoints are on tmpfs, so no load is really cold; "
                 "give --scratch a folder on a disk\n";
  }
}

std::optional<OutputFile> output_file(const std::string& path, OutputFile::Kind kind) {
  return path.empty() ? std::nullopt : std::optional(OutputFile(path, kind));
}

}  // namespace

std::string shell_command(std::vector<std::string> words, bool is_ours) {
  const char* wrapper = std::getenv("SHARDPROOF_COMMAND");
  if (is_ours) words.insert(words.begin(), wrapper != nullptr ? wrapper : "shardproof");
  for (std::string& word : words) word = shell_word(word);
  return join(words, " ");
}

std::string rerun_command(const Arguments& arguments, const SelectedCase& selected) {
  return command_for_case(arguments.timed ? "bench" : "run", arguments, selected);
}

std::string repro_command(const Arguments& arguments, const SelectedCase& selected) {
  return command_for_case("repro", arguments, selected);
}

RunnerOptions runner_options(const Arguments& arguments) {
  if (arguments.backend == "nccl" && arguments.device != "cuda") {
    throw UsageError("--backend nccl needs --device cuda");
  }
  if (arguments.subject == "reference" && !has_reference()) {
    throw UsageError(kNoReference + std::string("; give --subject pytorch, or a Python file"));
  }
  return {.subject = find_subject(arguments.subject, {}, arguments.python),
          .python = arguments.python,
          .restart_python = arguments.restart_python,
          .platform = {arguments.backend, arguments.device, launcher_of(arguments)},
          .seed = arguments.seed,
          .known_failures = !arguments.no_known_failures,
          .timed = arguments.timed,
          .cold_cache = arguments.cache == "cold",
          .forks_ranks = !arguments.no_fork_server,
          .has_random_faults = arguments.faults};
}

void note_subject(const Arguments& arguments) {
  if (arguments.subject == "pytorch" && !arguments.is_subject_given) {
    std::cerr << "shardproof: note: the subject is the PyTorch of " << printable(arguments.python)
              << "; to test your own code, give --subject FILE.py\n";
  } else if (arguments.subject == "reference" && arguments.against.empty() &&
             arguments.python != default_python()) {
    std::cerr << "shardproof: note: the subject is the C++ reference; to test that interpreter's "
                 "PyTorch, add --subject pytorch\n";
  }
}

void check_subjects(const RunnerOptions& options, const ScenarioFile& file, const Case& scenario) {
  for (const Step& step : scenario.steps) {
    const auto* restart = std::get_if<op::Restart>(&step.operation);
    if (restart && restart->subject) CaseRunner::restart_subject(*restart->subject, file, options);
  }
}

SelectionOptions runnable_selection(const Arguments& arguments, const RunnerOptions& options) {
  return {.paths = arguments.paths,
          .filters = arguments.filters,
          .settings = {arguments.seed, arguments.device},
          .check = std::bind_front(check_runnable, options),
          .read_tree = declared_tree,
          .for_bench = arguments.timed};
}

Session::Session(const Arguments& arguments, RunnerOptions options, size_t cases)
    : arguments_(arguments),
      options_(std::move(options)),
      json_(output_file(arguments.json, OutputFile::Kind::results)),
      junit_(output_file(arguments.junit, OutputFile::Kind::junit)),
      benchmark_json_(output_file(arguments.benchmark_json, OutputFile::Kind::benchmark)),
      summary_{.subject = options_.subject.name,
               .is_of_programs = options_.subject.command.empty(),
               .command = shell_command(arguments.program, false),
               .backend = options_.platform.backend,
               .device = options_.platform.device,
               .launcher = options_.platform.launcher.command,
               .restart_python = options_.restart_python,
               .seed = arguments.seed,
               .no_skips = arguments.no_skips,
               .timed = arguments.timed,
               .started = utc_now(),
               .build = build_name(),
               .commit = json_ ? tested_commit() : "",
               .selected = cases},
      console_(summary_, arguments.verbose) {
  require_distinct({arguments.json, arguments.junit, arguments.benchmark_json});
}

void Session::starting(const std::string& scenario, const std::string& name) {
  console_.starting(scenario, name);
}

void Session::finished(const SelectedCase& selected, CaseResult result) {
  result.rerun = rerun_command(arguments_, selected);
  record(std::move(result));
}

void Session::record(CaseResult result) {
  failures_ += summary_.fails(result) ? 1 : 0;
  console_.finished(summary_.cases.emplace_back(std::move(result)));
  unfinished_.reset();
  write_results_so_far();
}

void Session::unfinished(const SelectedCase& selected, CaseResult result) {
  result.rerun = rerun_command(arguments_, selected);
  unfinished_ = std::move(result);
  write_results_so_far();
}

// Writes the results files while the run is still going, so that a run that is killed, for example
// by a cluster's scheduler, leaves what it has found.
void Session::write_results_so_far() {
  const auto start = Clock::now();
  if (start < next_write_ || (!json_ && !junit_)) return;
  RunSummary so_far = summary_;
  if (unfinished_) so_far.cases.push_back(*unfinished_);
  so_far.aborted = "the run was still going when this was written";
  so_far.seconds = std::chrono::duration<double>(start - start_).count();
  try {
    if (json_ && !json_->is_stream()) json_->write(results_json(so_far));
    if (junit_ && !junit_->is_stream()) junit_->write(results_junit(so_far));
  } catch (const std::system_error&) {
    // Stop writing partial results. The final write in `run` reports the error if it persists.
    next_write_ = Clock::time_point::max();
    return;
  }
  next_write_ = Clock::now() + (Clock::now() - start) * kWritePauseFactor;
}

int Session::run(const std::function<void(CaseRunner&)>& cases) {
  catch_interrupts();
  Scratch& scratch = scratch_.emplace(arguments_.scratch, arguments_.keep);
  if (options_.cold_cache) warn_if_in_memory(scratch.root());
  std::exception_ptr early_end;
  try {
    ForkServers fork_servers(scratch.log_folder(), startup_variables(false));
    CaseRunner runner(options_, scratch, fork_servers);
    cases(runner);
  } catch (const std::exception& error) {
    summary_.aborted = error.what();
    early_end = std::current_exception();
    if (unfinished_) console_.finished(summary_.cases.emplace_back(std::move(*unfinished_)));
  }
  summary_.seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  console_.conclude();
  if (arguments_.keep) std::cout << "kept " << printable(scratch.root().string()) << '\n';
  // Try to write every file, even if an earlier one fails.
  for (const auto& [file, text] :
       {std::pair(&json_, &results_json), std::pair(&junit_, &results_junit),
        std::pair(&benchmark_json_, &results_benchmark)}) {
    try {
      if (*file) (*file)->write(text(summary_));
    } catch (const std::system_error&) {
      if (!early_end) early_end = std::current_exception();
    }
  }
  if (early_end) std::rethrow_exception(early_end);
  if (failures_ > 0) return kFailed;
  return summary_.count(Verdict::skip) == summary_.cases.size() ? kAllSkipped : kFine;
}

}  // namespace harness
