// A failure that a scenario says to expect of some subject.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "values/verdict.h"

namespace harness {

// Comma-separated bounds that must all hold, such as ">=2.3,<2.4". "==2.3" and "2.3" mean 2.3.x.
class VersionRange {
 public:
  static std::optional<VersionRange> parse(std::string_view text);

  // Anything after the numbers ("+cpu", ".dev2025") is ignored.
  bool contains(std::string_view version) const;

 private:
  struct Bound {
    std::string relation;
    std::vector<int> version;
  };
  std::vector<Bound> bounds_;
};

struct KnownFailure {
  std::string subject;
  std::vector<VersionRange> torch;  // Any of them; empty: every version.
  std::vector<VersionRange> python;
  std::optional<std::string> backend;
  int step = 0;  // Counted from 1.
  std::vector<Verdict> verdicts;
  std::vector<std::string> paths;  // Globs; empty: any.
  std::string exception;           // A regular expression, if `verdicts` has `error`.
  std::string reason;
  bool by_design = false;

  // Whether `path`, or a container above it, matches one of the globs.
  bool covers(std::string_view path) const;
};

}  // namespace harness
