// A scenario file, and the cases that it expands to.
#pragma once

#include <functional>
#include <string>

#include "scenario/case.h"
#include "scenario/toml_value.h"

namespace harness {

// A scenario is a TOML file that declares states and the steps to run on them. Its optional
// [matrix] table lists values for some variables, and each combination of values is one case.
//
// The constructor and the methods throw ScenarioError if the file is invalid.
class Scenario {
 public:
  // What a scenario's cases depend on besides its text.
  struct Extras {
    // If set, a load is added after each timed save that no step loads, so that it too is checked.
    bool reads_back = false;

    // Maps each path that a `shapes_from` key names to a TOML document, whose `tree` key declares a
    // state with that checkpoint's structure.
    std::map<std::string, std::string> trees;
    // Produces the document for a path that `trees` lacks. Throws std::runtime_error on failure.
    std::function<std::string(const std::string& path)> read_tree;
  };

  // `name` starts the name of every case, as in "checkpoint/learning_rate". `source` is the text of
  // the file.
  Scenario(std::string name, std::string source, Extras extras);
  Scenario(std::string name, std::string source)
      : Scenario(std::move(name), std::move(source), Extras()) {}

  const std::string& name() const { return name_; }
  const std::string& source() const { return source_; }
  const Extras& extras() const { return extras_; }
  bool has_program() const { return document_.find("program") != nullptr; }
  size_t case_count() const { return case_count_; }

  // Returns the scenario's name, followed by the case's matrix values if there are any, as in
  // "gather/waits[ranks=2]".
  std::string case_name(size_t index) const;

  // Parses case `index`, which must be below case_count(). This checks only the syntax: the model
  // decides whether the steps make sense together.
  //
  // The first call for a case may fill caches, so it is not thread-safe. After that, several
  // threads may make the same case at the same time.
  Case make_case(size_t index) const;

  // Returns the document of a scenario whose only case is case `index`, which must be valid. It has
  // no matrix and no `shapes_from`, and so needs no other file.
  TomlValue document_of_case(size_t index) const;

 private:
  // Returns a table with one value of each matrix entry, under that entry's key. The last entry
  // varies fastest with `index`.
  TomlValue chosen_values(size_t index) const;
  bool applies(const TomlValue& known_failure, const TomlValue& chosen) const;

  std::string name_;
  std::string source_;
  mutable Extras extras_;  // make_case() adds to `trees` as cases need them.
  TomlValue document_;
  TomlValue matrix_;
  size_t case_count_ = 1;
  // The matrix is checked when the first case is made, not in the constructor. A misspelt "${name}"
  // is then reported as such, which is a better message than "nothing uses this name".
  mutable bool is_matrix_checked_ = false;
};

}  // namespace harness
