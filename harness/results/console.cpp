#include "results/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>
#include <iostream>

#include "results/bench_table.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

// When the output is not a terminal, progress is shown only after this long without a line.
constexpr std::chrono::seconds kProgressInterval(15);

size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 20 ? size.ws_col : 80;
}

std::string indented(const std::string& text) {
  return text.empty() ? "" : "\n  " + join(split(text, '\n'), "\n  ");
}

std::string show_versions(std::map<std::string, std::string> versions) {
  return "torch " + versions["torch"] +
         (versions.contains("python") ? " and Python " + versions["python"] : "");
}

// Says what --restart-python has changed, and in how many cases.
std::string restart_note(const RunSummary& run) {
  const auto cases = std::ranges::count_if(run.cases, &CaseResult::used_restart_python);
  if (cases == 0) return "No case restarted Python ranks, so --restart-python was not tested.";
  return fmt::format("{}{} went on with {} after a restart.",
                     run.versions().empty()
                         ? ""
                         : "The ranks started with " + show_versions(run.versions()) + ". ",
                     plural(cases, "case"), show_versions(run.restart_versions()));
}

std::string timeline_table(const ProgramResult& program) {
  std::vector<std::string> lines = {"interrupted before each call:"};
  for (const TimelineEntry& entry : program.timeline) {
    lines.push_back(
        fmt::format("  {:5}  {:8}  {:14}  step {}  rank {}  {} {}{}", name(entry.verdict),
                    entry.was_run ? "run" : "inferred",
                    entry.resumed_at ? fmt::format("resumes at {}", *entry.resumed_at) : "",
                    entry.step, entry.rank, entry.call,
                    entry.path.empty() && entry.call != "end" ? "{out}" : one_line(entry.path),
                    entry.byte > 0 ? fmt::format(", after {} bytes", entry.byte) : ""));
  }
  return join(lines, "\n");
}

}  // namespace

Console::Console(const RunSummary& run, bool verbose)
    : run_(run),
      verbose_(verbose),
      is_terminal_(::isatty(STDOUT_FILENO) == 1),
      has_colour_(is_terminal_ && std::getenv("NO_COLOR") == nullptr) {
  std::string tested = run.command.empty() ? "training programs" : run.command;
  if (!run.is_of_programs)
    tested = fmt::format("{} ({}, {}, seed {})", run.subject, run.backend, run.device, run.seed);
  print(printable(plural(run.selected, "case") + " on " + tested));
}

void Console::print(const std::string& text) {
  std::cout << (is_terminal_ ? kClearLine : "") << text << '\n' << std::flush;
  last_printed_ = Clock::now();
}

std::string Console::heading(Verdict verdict) const {
  std::string word(name(verdict));
  for (char& c : word) c = static_cast<char>(std::toupper(c));
  word.resize(7, ' ');
  const bool mild = verdict == Verdict::skip || verdict == Verdict::known;
  const int colour = verdict == Verdict::pass ? 32 : mild ? 33 : 31;
  return has_colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", colour, word) : word;
}

void Console::flush_passes() {
  if (passes_ == 0) return;
  print(fmt::format("{}{}  ({}, {:.1f} s)", heading(Verdict::pass), printable(scenario_),
                    plural(passes_, "case"), seconds_));
  passes_ = 0;
  seconds_ = 0;
}

void Console::starting(const std::string& scenario, const std::string& name) {
  if (scenario != scenario_) flush_passes();
  scenario_ = scenario;
  const std::string progress =
      printable(fmt::format("[{}/{}] {}", run_.cases.size() + 1, run_.selected, name));
  if (is_terminal_) {
    std::cout << kClearLine << shorten(progress, terminal_width() - 4) << std::flush;
  } else if (Clock::now() - last_printed_ > kProgressInterval) {
    print(progress);
  }
}

void Console::finished(const CaseResult& result) {
  const std::string table = bench_table(result);
  if (result.verdict == Verdict::pass && !verbose_ && table.empty() && !result.program) {
    ++passes_;
    seconds_ += result.seconds;
    return;
  }
  const std::string details = result.program
                                  ? result.program->heading
                                  : fmt::format("{}, {}, {}", software_of(result), run_.backend,
                                                plural(result.ranks, "rank"));
  std::string text = heading(result.verdict) + printable(result.name + "  (" + details + ")");
  const std::string message = message_of(result);
  const bool in_brief = result.verdict == Verdict::known && !verbose_;
  text += indented(in_brief ? message.substr(0, message.find('\n')) : message);
  if (result.program && verbose_) text += indented(timeline_table(*result.program));
  if (run_.fails(result)) {
    text += indented(logs_of(result)) +
            (run_.command.empty() ? indented("rerun: " + printable(result.rerun)) : "");
  }
  print(table.empty() ? text : text + "\n" + table);
}

void Console::conclude() {
  flush_passes();
  for (const auto& [copy, rate] : run_.device_copies) {
    print(fmt::format("floor of a {} copy: {:.2f} GB/s", copy, rate / 1e9));
  }
  const size_t known = run_.count(Verdict::known);
  const size_t skipped = run_.no_skips ? 0 : run_.count(Verdict::skip);
  std::string line =
      fmt::format("{} passed, {} failed", run_.count(Verdict::pass), run_.failures());
  if (skipped > 0) line += fmt::format(", {} skipped", skipped);
  if (known > 0) line += ", " + plural(known, "known failure");
  if (run_.cases.size() < run_.selected) {
    line += fmt::format(", {} not run", run_.selected - run_.cases.size());
  }
  print(fmt::format("\n{} in {:.1f} s", line, run_.seconds));
  if (!run_.restart_python.empty()) print(printable(restart_note(run_)));
  const auto any_ran_on = [&](bool Gpu::* kind) {
    return std::ranges::any_of(run_.cases, [&](const CaseResult& each) { return each.gpu.*kind; });
  };
  if (any_ran_on(&Gpu::stand_in)) {
    print("The device was a stand-in. These are not GPU results.");
  } else if (any_ran_on(&Gpu::shared)) {
    print("Some ranks shared a GPU.");
  }
}

}  // namespace harness
