// What a step asks of each rank.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/content.h"
#include "protocol/call.h"
#include "values/error_kind.h"

namespace harness {

struct Refusal {
  ErrorKind kind;
  std::string reason;
};

// Of all the reasons to refuse an operation, keeps the one that takes precedence.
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

struct Invocation {
  Call call;
  std::optional<Refusal> refusal;  // Set if the call must raise.

  // For a load. After either, a refusal may leave the template in any state.
  bool reads_damage = false;
  bool finds_first_save_unfinished = false;  // Set only if it has a template.
};

struct RankEffect {
  // What the warden does to the step's state, where no operation is under test.
  enum class Edit { none, build, overwrite, drop };

  Edit edit = Edit::none;
  std::vector<Invocation> calls;  // In order.
  bool gets_result = false;

  // Set if the result must be this state of the rank's. The two names then stand for one object.
  std::optional<std::string> result_is;
};

// One of the things that a checkpoint may hold.
struct VersionId {
  int saved_at = 0;     // The step that saved it, or 0 for no checkpoint at all.
  int finished_at = 0;  // If any rank returned from this step, nothing older may be found.
};

// A tensor that training must change.
struct Change {
  std::string path;
  ContentPtr before, after;
};

struct Effect {
  std::string state;              // The one that the step makes or changes, if any.
  std::vector<RankEffect> ranks;  // By global rank.

  // For a load of an interrupted checkpoint: what it may hold, oldest first.
  std::vector<VersionId> versions;

  bool shows_job = false;  // `state` is a job's name.
  std::vector<Change> changes;
};

}  // namespace harness
