// A scenario's [program] table, which tests a training command in place of states and steps.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "scenario/toml_value.h"

namespace harness {

struct Program {
  // The cases that a program has. The last one only if `power_cut` is set.
  static constexpr std::array kCases = {"clean", "kill", "power_cut"};

  std::vector<std::string> command;
  std::vector<std::string> again;  // The command that resumes. If empty, it is `command`.
  bool power_cut = false;
  std::optional<double> timeout;  // Seconds for one start.

  std::vector<std::string> cases() const {
    return {kCases.begin(), kCases.end() - (power_cut ? 0 : 1)};
  }
};

// Throws ScenarioError if the table is invalid.
Program parse_program(const TomlValue& table);

}  // namespace harness
