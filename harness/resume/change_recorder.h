// Turning a program's intercepted calls on {out} into a ChangeLog.
#pragma once

#include <map>
#include <set>

#include "resume/change_log.h"
#include "resume/program_start.h"

namespace harness::resume {

// The kernel does not say how an intercepted call ends. So calls that change names are made here,
// on the program's behalf, which also fixes their order. A write is left to the kernel, and its
// range is read back from the file before anything else may change the folder. What reaches a file
// by other ways, such as stores into a mapping, is found by comparing the file with the log.
class ChangeRecorder {
 public:
  // The arguments must outlive the recorder.
  ChangeRecorder(const std::filesystem::path& out, const ProgramStart& start, ChangeLog& log)
      : out_(out), start_(start), log_(log) {}

  // Answers the call, and logs what it changes.
  void handle(const ProgramEvent& event, const ChangeOrigin& origin);

  // Logs the writes and stores so far. `thread` is waiting in a call, so it is doing neither.
  void settle(pid_t thread);

  // Logs whatever else the folder's files hold. Call it once the program has ended.
  void finish(const ChangeOrigin& origin);

 private:
  struct OpenFile {
    Change change;  // Names the file and the caller. For a write, also its range.
    pid_t thread = 0;
    Descriptor reader;
  };

  std::optional<OpenFile> open_file(const ProgramEvent& event, const ChangeOrigin& origin) const;
  void open_on_behalf(const ProgramEvent& event, Change change);
  void resize_on_behalf(const ProgramEvent& event, OpenFile file);
  void change_names_on_behalf(const ProgramEvent& event, Change change);
  void begin_write(const FileCall& call, OpenFile file);
  void log_differences(const OpenFile& file);
  int file_at(const std::filesystem::path& path) const;

  const std::filesystem::path& out_;
  const ProgramStart& start_;
  ChangeLog& log_;
  std::map<ino_t, int> files_;
  std::set<int> compared_files_;
  std::optional<OpenFile> write_;  // The write that was last let through, until it is logged.
  std::map<std::pair<pid_t, int>, OpenFile> mapped_;  // By process and file.
};

}  // namespace harness::resume
