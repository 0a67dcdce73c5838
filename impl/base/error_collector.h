// Collects the reasons to refuse an operation, and keeps the one that takes precedence.
#pragma once

#include <optional>

#include "shardproof/error.h"

namespace shardproof::detail {

class Findings {
 public:
  // `message` returns the text. It is called only if this finding is the best so far.
  template <class Message>
  void add(ErrorKind kind, const Message& message) {
    if (!has(kind)) best_.emplace(kind, message());
  }

  // Whether there is a finding of that kind or of one that precedes it.
  bool has(ErrorKind kind) const { return best_ && best_->kind() <= kind; }

  // Throws the best finding if `has(kind)`. Lesser ones wait for the checks that are still to come.
  void raise_through(ErrorKind kind) const {
    if (has(kind)) throw Error(*best_);
  }

  void raise() const { raise_through(ErrorKind::timeout); }

 private:
  std::optional<Error> best_;
};

}  // namespace shardproof::detail
