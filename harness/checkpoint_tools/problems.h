// Reports what is wrong with the files that a command was given, and what it did not judge.
#pragma once

#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <unordered_set>
#include <vector>

#include "checkpoint_tools/part.h"

namespace harness {

// Runs `action`, and returns the shardproof::Error that it throws, if any. An `io` error says
// nothing about a checkpoint, so it is thrown on.
std::optional<shardproof::Error> error_of(const std::function<void()>& action);

// Counts the damaged or unreadable things, and prints the first ones as they are found. The same
// message counts once, however many keys it affects.
class Problems {
 public:
  explicit Problems(std::ostream& out) : out_(out) {}

  // Reports the `error_of` an action, and returns its message.
  std::optional<std::string> check(const std::function<void()>& action);

  void add(const shardproof::Error& error);

  // Judges a part that is not a checkpoint. One that cannot be judged is named, and is no problem.
  void check_side_file(const Part& part);

  void add_not_judged(const std::string& name, const std::string& reason);

  size_t count() const { return messages_.size(); }
  const std::vector<std::string>& messages() const { return messages_; }

  // For the last line: "; 2 files were not judged", or nothing.
  std::string not_judged_text() const;
  // " in what was read" if anything was not judged, so that a verdict claims no more than that.
  const char* scope_text() const { return not_judged_ > 0 ? " in what was read" : ""; }

 private:
  std::ostream& out_;
  std::vector<std::string> messages_;
  std::unordered_set<std::string> seen_;
  size_t not_judged_ = 0;
};

}  // namespace harness
