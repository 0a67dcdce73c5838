// Collects the errors that validation finds, so that it can go on after the first one.
//
// An operation must report the error whose kind comes first in ErrorKind, whatever the order in
// which its checks run. The collector keeps only that one; of several with the same kind, the
// first.
#pragma once

#include <optional>

#include "shardproof/error.h"

namespace shardproof::detail {

class ErrorCollector {
 public:
  // `message` is a function that returns the text. It is called only if this error takes precedence
  // over those added so far.
  template <class Message>
  void add(ErrorKind kind, const Message& message) {
    if (!has_at_or_before(kind)) kept_.emplace(kind, message());
  }

  // Whether an error of that kind, or of one that takes precedence over it, has been added.
  bool has_at_or_before(ErrorKind kind) const { return kept_ && kept_->kind() <= kind; }

  // Throws the kept error if its kind is `kind` or takes precedence over it. Call this once no
  // remaining check can find such a kind. A later kind is left, since those checks may outrank it.
  void throw_if_at_or_before(ErrorKind kind) const {
    if (has_at_or_before(kind)) throw Error(*kept_);
  }

  void throw_if_any() const { throw_if_at_or_before(ErrorKind::timeout); }

 private:
  std::optional<Error> kept_;
};

}  // namespace shardproof::detail
