// What one step asks of each rank: the calls that it makes and the errors that they must raise.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/content.h"
#include "protocol/calls.h"
#include "values/error_kind.h"

namespace harness {

// An error that the contract requires an operation to raise.
struct Refusal {
  ErrorKind kind;
  std::string reason;  // The model's explanation, for messages.
};

// Collects the reasons to refuse an operation, and keeps the one whose kind takes precedence. Of
// two with the same kind, it keeps the earlier.
class Refusals {
 public:
  void add(ErrorKind kind, std::string reason) {
    if (!first_ || kind < first_->kind) first_ = {kind, std::move(reason)};
  }
  const std::optional<Refusal>& first() const { return first_; }
  explicit operator bool() const { return first_.has_value(); }

 private:
  std::optional<Refusal> first_;
};

// One call that a rank must make.
struct Invocation {
  Call call;
  std::optional<Refusal> refusal;  // Set if the call must raise.

  // Both flags are for a load. If either is set, a refusal may leave the template in any state.
  bool reads_damage = false;  // A `corrupt` step has damaged the checkpoint.

  // The checkpoint's first save began but left nothing to load. This is set only on a rank that has
  // a template.
  bool finds_first_save_unfinished = false;
};

// One rank's part in a step.
struct RankEffect {
  // What the rank's warden itself does to the step's state, in a step that tests no operation.
  enum class Edit { none, build, overwrite, drop };

  Edit edit = Edit::none;
  std::vector<Invocation> calls;  // In order.
  bool gets_result = false;       // The state that Effect::state names is this rank's result.

  // If set, the result must be the very object that the rank holds under this name, as for the
  // source of a broadcast. Both names then refer to one state.
  std::optional<std::string> result_aliases;
};

// Identifies one of the versions that a checkpoint may hold.
struct VersionId {
  int saved_at = 0;  // The step that saved it, or 0 for no checkpoint at all.

  // The step that finishes the save. If any rank returned from that step, a load must not find an
  // older version.
  int finished_at = 0;
};

// A tensor that a training step must change, with its values before and after the step.
struct Change {
  std::string path;
  ContentPtr before, after;
};

// The model's description of one step, as Model::advance returns it.
struct Effect {
  std::string state;              // The name of the state that the step makes or changes, if any.
  std::vector<RankEffect> ranks;  // Indexed by global rank.

  // For a load of an interrupted checkpoint, the versions that it may find, oldest first.
  std::vector<VersionId> versions;

  bool exposes_job_state = false;  // `state` is a job's name, under which the ranks hold its state.
  std::vector<Change> changes;
};

}  // namespace harness
