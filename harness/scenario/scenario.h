// A scenario file and the cases of its matrix.
#pragma once

#include <functional>
#include <string>

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

// Everything here throws ScenarioError.
class Scenario {
 public:
  // What a scenario's cases depend on besides its text.
  struct Extras {
    // A timed save that no step loads is followed by a load, so that it too is checked.
    bool reads_back = false;

    // For each path under `shapes_from`: a TOML document whose `tree` declares its state.
    std::map<std::string, std::string> trees;
    // Makes a missing one. Throws std::runtime_error.
    std::function<std::string(const std::string& path)> read_tree;
  };

  // `name` is what the cases' names start with, such as "checkpoint/learning_rate".
  Scenario(std::string name, std::string source, Extras extras);
  Scenario(std::string name, std::string source)
      : Scenario(std::move(name), std::move(source), Extras()) {}

  const std::string& name() const { return name_; }
  const std::string& source() const { return source_; }
  const Extras& extras() const { return extras_; }
  size_t case_count() const { return case_count_; }

  // The scenario's name, then the matrix values if there are any: "gather/waits[ranks=2]".
  std::string case_name(size_t index) const;

  // Checks the case's syntax. Whether its steps make sense together is for the model to say.
  Case make_case(size_t index) const;

 private:
  // One value of each matrix entry, under that entry's key. The last entry varies fastest.
  TomlValue chosen_values(size_t index) const;
  bool applies(const TomlValue& known_failure, const TomlValue& chosen) const;

  std::string name_;
  std::string source_;
  mutable Extras extras_;  // Trees are read as cases need them.
  TomlValue document_;
  TomlValue matrix_;
  size_t case_count_ = 1;
  // That waits for the first case, where a misspelt use of a name gets the better message.
  mutable bool is_matrix_checked_ = false;
};

}  // namespace harness
