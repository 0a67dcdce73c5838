// What a step asks of each rank.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/call.h"

namespace harness {

struct Refusal {
  // In the contract's order of precedence.
  enum class Kind {
    missing_key,
    unexpected_key,
    shape_mismatch,
    dtype_mismatch,
    replica_mismatch,
    unsupported,
    not_found,
  };

  Kind kind;
  std::string reason;

  std::string kind_name() const {
    static constexpr const char* kNames[] = {"missing_key",    "unexpected_key",   "shape_mismatch",
                                             "dtype_mismatch", "replica_mismatch", "unsupported",
                                             "not_found"};
    return kNames[static_cast<size_t>(kind)];
  }
};

// Of all the reasons to refuse an operation, keeps the one that takes precedence.
class Refusals {
 public:
  void add(Refusal::Kind kind, std::string reason) {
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

struct Effect {
  std::string state;              // The one that the step makes or changes, if any.
  std::vector<RankEffect> ranks;  // By global rank.
};

}  // namespace harness
