// Finding scenario files, and validating the cases that are asked for.
#pragma once

#include <filesystem>
#include <memory>

#include "model/outline.h"
#include "scenario/scenario.h"

namespace harness {

struct ScenarioFile {
  std::filesystem::path path;  // As the user would type it.
  Scenario scenario;
};

struct SelectedCase {
  std::shared_ptr<const ScenarioFile> file;
  size_t index = 0;
  std::string name;  // The scenario's name for the case, after more folders if those are needed.
  std::string description;
  Outline outline;

  // `name` without the matrix values.
  std::string scenario_name() const {
    const Scenario& scenario = file->scenario;
    return name.substr(0, name.size() - scenario.case_name(index).size() + scenario.name().size());
  }
};

struct SelectionOptions {
  std::vector<std::string> paths;    // Empty: the bundled scenarios, less the benchmarks.
  std::vector<std::string> filters;  // A case must match one, if there are any.
  Settings settings;
  // A further check of each valid case, which throws ScenarioError.
  std::function<void(const ScenarioFile&, const Case&, const Outline&)> check;
  // For `shapes_from`: see Scenario::Extras.
  std::function<std::string(const std::filesystem::path&)> read_tree;
  bool for_bench = false;  // Only the cases with a step to measure; by default the quick ones.
};

// The folder's name and the file's, so that it is the same however the file was reached.
std::string scenario_name(const std::filesystem::path& path);

// The only case of a scenario that the harness has written itself. The text needs no description.
SelectedCase built_in_case(const std::string& name, const std::string& text,
                           const Settings& settings);

// At least one case. Throws UsageError, with the first error of every bad file.
std::vector<SelectedCase> select_cases(const SelectionOptions& options);

}  // namespace harness
