// Finding scenario files, and validating the cases that are asked for.
#pragma once

#include <filesystem>
#include <memory>

#include "model/case_analysis.h"
#include "scenario/scenario.h"

namespace harness {

struct ScenarioFile {
  std::filesystem::path path;  // The path as the user would type it.
  Scenario scenario;
};

// One valid case of a scenario file. `index` is its position among the cases of the file's matrix.
struct SelectedCase {
  std::shared_ptr<const ScenarioFile> file;
  size_t index = 0;

  // The scenario's name for the case, preceded by more folders if that is needed to make it unique.
  std::string name;

  std::string description;
  CaseAnalysis analysis;

  // For a scenario with a [program], which of its cases this is, as in "kill". `name` ends in it.
  std::string program_case;

  // Returns the name as --filter takes it with only this file.
  std::string name_in_file() const {
    return file->scenario.case_name(index) + (program_case.empty() ? "" : "/" + program_case);
  }

  // Returns `name` without the matrix values and the program's case.
  std::string scenario_name() const {
    return name.substr(0, name.size() - name_in_file().size() + file->scenario.name().size());
  }
};

struct SelectionOptions {
  // Scenario files, and folders to search. If empty, the bundled scenarios other than benchmarks.
  std::vector<std::string> paths;

  // Globs over case names. If there are any, a case must match one of them.
  std::vector<std::string> filters;

  ModelSettings settings;

  // An optional further check of each valid case. It throws ScenarioError to reject the case.
  std::function<void(const ScenarioFile&, const Case&, const CaseAnalysis&)> check;

  // Reads the structure of a checkpoint that a scenario names in `shapes_from`. See
  // Scenario::Extras.
  std::function<std::string(const std::filesystem::path&)> read_tree;

  // If true, only cases with a step to measure are selected, and an empty `paths` means the bundled
  // quick benchmarks.
  bool for_bench = false;
};

// Returns "folder/stem" for a scenario file, which is the same however the path is spelled.
std::string scenario_name(const std::filesystem::path& path);

// Returns the only case of a scenario that the harness itself has written. `text` is its TOML,
// without a description.
SelectedCase built_in_case(const std::string& name, const std::string& text,
                           const ModelSettings& settings);

// Finds, parses and validates the cases, and returns at least one. Otherwise throws UsageError,
// which gives the first error of every bad file.
std::vector<SelectedCase> select_cases(const SelectionOptions& options);

}  // namespace harness
