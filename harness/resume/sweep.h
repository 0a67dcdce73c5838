// Giving every moment a verdict, with as few starts of the program as is safe.
#pragma once

#include <deque>

#include "resume/save_phases.h"
#include "resume/trial.h"

namespace harness::resume {

struct MomentResult {
  const Trial* trial = nullptr;  // The start that speaks for this moment. Null until there is one.
  std::optional<int> step;       // Where the program resumes from this moment.
  bool was_run = false;          // The trial was made at this very moment.

  // A fault that shows only beside other moments, such as lost work.
  std::optional<Divergence> regression;

  Verdict verdict() const { return regression ? Verdict::wrong : trial->verdict; }
  const Divergence& divergence() const { return regression ? *regression : trial->divergence; }
};

using MomentResults = std::vector<MomentResult>;  // By moment.

// A moment's verdict is inferred, and not run, in three situations:
// - The folder agrees with that of an earlier start in all that the start has read.
// - Another save was at the same phase, in a like folder, and behaved alike before and after.
// - It lies between two moments of one save that end in errors, and differs from them only in where
//   a file is cut, or in files that the program did not open.
class Sweep {
 public:
  // `again` is the command that resumes. Where no checkpoint exists yet, `command` may stand in.
  Sweep(Recording& recording, Judge& judge, std::vector<std::string> command,
        std::vector<std::string> again);

  // The moments after each save, and the end.
  const std::vector<size_t>& clean_moments() const { return clean_moments_; }

  // Call `resolve_clean` first. It fills in the clean moments of the results for a kill.
  void resolve_clean();
  void resolve_all(Interruption interruption);

  MomentResults& results(Interruption interruption);

  // How many moments have a result, of those that have been asked for so far.
  std::pair<size_t, size_t> progress() const { return {resolved_, asked_}; }

 private:
  struct Phase {
    size_t save = 0;
    MomentResult result;
  };

  const MomentResult& resolve(const FolderState& state, bool is_clean);
  void resolve_range(const FolderTimeline& timeline, size_t begin, size_t end);
  std::optional<MomentResult> infer_from_readings(const FolderState& state) const;
  std::optional<MomentResult> infer_from_phase(size_t phase, size_t save);
  const std::vector<std::string>& command_at(const FolderState& state) const;
  FolderUse::Comparison comparison(bool roughly) const;
  size_t save_at(size_t moment) const;

  Recording& recording_;
  Judge& judge_;
  std::vector<std::string> command_;
  std::vector<std::string> again_;
  SavePhases phases_;
  std::vector<size_t> clean_moments_;

  // Before this moment `command_` is used, since `again_` needs a checkpoint and there is none.
  size_t first_again_ = 0;

  std::deque<Trial> trials_;
  std::map<Interruption, MomentResults> results_;
  std::multimap<size_t, Phase> known_phases_;
  size_t resolved_ = 0;
  size_t asked_ = 0;
};

}  // namespace harness::resume
