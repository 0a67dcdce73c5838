// A scenario's record that a particular subject (the code under test) is known to fail it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "values/verdict.h"

namespace harness {

// A range of versions, written as comma-separated bounds that must all hold, such as ">=2.3,<2.4".
// Both "==2.3" and "2.3" mean 2.3.x.
class VersionRange {
 public:
  // Returns nothing if `text` is malformed.
  static std::optional<VersionRange> parse(std::string_view text);

  // Ignores anything after the version's numbers, such as "+cpu" or ".dev2025".
  bool contains(std::string_view version) const;

 private:
  struct Bound {
    std::string relation;
    std::vector<int> version;
  };
  std::vector<Bound> bounds_;
};

// A [[known_failure]] table. The fields up to `backend` say where it applies, and the next four say
// how the case must fail.
struct KnownFailure {
  static constexpr std::array kBackends = {"gloo", "nccl"};
  static constexpr std::array kVerdicts = {"wrong", "error", "hang", "crash"};

  std::string subject;

  // The version must lie in one of these ranges. An empty list allows every version.
  std::vector<VersionRange> torch;
  std::vector<VersionRange> python;

  std::optional<std::string> backend;
  int step = 0;                    // Counted from 1.
  std::vector<Verdict> verdicts;   // The case must end with one of these.
  std::vector<std::string> paths;  // Globs that cover every wrong path. Empty allows any path.
  // A regular expression for the exception of an `error` verdict. If empty, no error is covered.
  std::string exception;

  // For a [program], these take the place of `subject`, `step` and `paths`: the cases that must
  // fail, and a regular expression for what a `wrong` verdict says. If empty, any text is covered.
  std::vector<std::string> program_cases;
  std::string message;

  std::string reason;
  bool by_design = false;  // The subject documents this behaviour.

  // Whether `path`, or a container above it, matches one of the globs.
  bool covers(std::string_view path) const;
};

}  // namespace harness
