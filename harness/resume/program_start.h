// One start of the user's command, seen through its file calls.
#pragma once

#include <atomic>
#include <deque>
#include <set>
#include <thread>

#include "faults/file_calls.h"
#include "process/child.h"
#include "resume/out_folder.h"
#include "supervisor/scratch.h"

namespace harness::resume {

// What all starts of one program share.
struct ProgramSetting {
  Scratch& scratch;
  std::filesystem::path working_folder;
  std::filesystem::path out;
  std::filesystem::path first_on_path;  // May be empty.
};

// Returns the command with `out` in place of each "{out}".
std::vector<std::string> with_out(std::vector<std::string> command, const std::string& out);

// A call that concerns {out}, or a report of the watcher. Its thread waits until it is answered.
struct ProgramEvent {
  FileCall call;

  // The call's path and source under {out}, with symbolic links resolved, and those links.
  std::string path;
  std::string source;
  std::vector<std::string> links;

  std::optional<std::string> report;  // If set, the event is a step's report and not a file call.
};

struct ProgramEnding {
  enum class Kind { exited, killed, hung };

  Kind kind = Kind::exited;
  int number = 0;    // The exit status or the signal.
  std::string text;  // As in "exited with status 1".

  bool is_success() const { return kind == Kind::exited && number == 0; }
};

// When a start counts as hung. Each limit is in seconds, and may be left out.
struct Deadlines {
  std::optional<double> total;
  std::optional<double> idle;    // With no process computing, and no sign of progress.
  std::optional<double> silent;  // With no sign of progress: output, a step or a call on {out}.
};

// Starts the command with the watcher on its PYTHONPATH and a TMPDIR of its own. Calls that do not
// concern {out} are answered here. A rename or hard link across the boundary of {out} fails, as it
// does where checkpoints have a file system of their own.
//
// Until `activate`, the program may run only up to its first use of {out} or its first step. So
// several starts can import their libraries while another has the folder.
class ProgramStart {
 public:
  // Throws std::system_error if this system cannot intercept calls.
  ProgramStart(const ProgramSetting& setting, const std::vector<std::string>& command);
  ProgramStart(const ProgramStart&) = delete;
  ProgramStart& operator=(const ProgramStart&) = delete;
  ~ProgramStart();

  // Hands {out} to the program, and starts the deadlines.
  void activate(const Deadlines& deadlines);

  // Waits up to `milliseconds` for an event. Throws Interrupted after a signal, and UsageError if
  // the command cannot be run at all.
  std::optional<ProgramEvent> next(int milliseconds);

  // Lets the call go ahead, or lets the rank go on after its report.
  void proceed(const ProgramEvent& event) const;
  const FileCalls& calls() const { return *calls_; }

  // Set once `next` has found that the program has ended or hung.
  const std::optional<ProgramEnding>& ending() const { return ending_; }

  // Kills all the program's processes, and waits until they are gone.
  void kill();

  double seconds() const;  // Since `activate`.
  std::string output_tail() const;
  const std::filesystem::path& log() const { return log_; }

  // Takes the files outside {out} that have been opened since the last call, as absolute paths.
  std::set<std::string> take_outside_writes() { return std::exchange(outside_writes_, {}); }
  std::set<std::string> take_outside_reads() { return std::exchange(outside_reads_, {}); }

 private:
  std::optional<ProgramEvent> receive(int milliseconds);
  std::optional<ProgramEvent> classify(FileCall call);
  void check_for_end();
  void check_deadlines();

  const ProgramSetting& setting_;
  std::string name_;
  std::filesystem::path folder_;
  std::filesystem::path log_;
  std::string report_file_;
  PathResolver resolver_;
  std::optional<Child> keeper_;
  std::optional<FileCalls> calls_;
  std::optional<ProgramEnding> ending_;
  std::set<std::string> outside_writes_;
  std::set<std::string> outside_reads_;

  Deadlines deadlines_;
  Clock::time_point activated_, last_check_, last_progress_, last_computing_;
  std::set<pid_t> threads_;  // Those that have made a call.
  uint64_t calls_seen_ = 0;
  double busy_seconds_ = 0;
  uintmax_t log_bytes_ = 0;

  // Before `activate`, this thread answers the calls and collects the events.
  std::deque<ProgramEvent> early_events_;
  std::jthread early_thread_;
};

}  // namespace harness::resume
