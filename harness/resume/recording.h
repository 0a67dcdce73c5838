// The one uninterrupted run of a program, with which every resumed start is compared.
#pragma once

#include <functional>

#include "checkpoint_tools/folder_digests.h"
#include "resume/folder_use.h"
#include "resume/saves.h"
#include "resume/step_report.h"

namespace harness::resume {

// Called often with a line that says what is going on.
using ShowProgress = std::function<void(const std::string&)>;

// Its members refer to each other, so it can be neither copied nor moved.
class Recording {
 public:
  // Runs the command to its end in an empty {out}. Throws UsageError if it cannot be run, fails,
  // hangs or saves nothing there.
  Recording(const ProgramSetting& setting, const std::vector<std::string>& command,
            std::optional<double> timeout, const ShowProgress& show);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  ChangeLog log;
  TrainingSteps steps;
  FolderUse use;
  Saves saves;
  std::vector<Moment> moments;
  double seconds = 0;
  std::string output_tail;

  // The files that it wrote outside {out} once training had begun, caches aside.
  std::set<std::string> outside_writes;

  // If it took no optimizer step that the watcher saw, its saves count as its steps.
  bool has_steps() const { return !steps.by_rank.empty(); }
  int total_steps() const;
  int step_at(size_t moment) const;

  // Returns the first moment at or after the start of that change.
  size_t moment_at(size_t change) const;
  size_t last_moment() const { return moments.size() - 1; }

  // Describes the call at a moment, as in "rank 0  rename latest.tmp to latest".
  std::string describe(size_t moment) const;

  // Whether the file is finished: nothing more is written to it before it is next emptied.
  bool is_whole(const FileVersion& version) const;

  const FolderTimeline& timeline(Interruption interruption);

  // Returns the checkpoints that a save wrote. The first call for a save uses `folder` for room.
  const FolderDigests& checkpoints_of(size_t save, const std::filesystem::path& folder);
  FolderDigests final_checkpoints;

 private:
  void run(const ProgramSetting& setting, const std::vector<std::string>& command,
           std::optional<double> timeout, const ShowProgress& show);

  std::map<Interruption, FolderTimeline> timelines_;
  std::map<size_t, FolderDigests> checkpoints_;
};

// Returns `message`, followed by the end of a program's output if it has any.
std::string with_output(const std::string& message, const std::string& output_tail);

// Returns the name of a change's system call, as in "mkdir".
const char* call_name(const Change& change);

}  // namespace harness::resume
