#include "supervisor/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "model/declare.h"
#include "scenario/limits.h"
#include "supervisor/errors.h"
#include "supervisor/installation.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (lower(entry->path().extension().string()) == ".toml" && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::vector<fs::path> bundled_files(bool for_bench) {
  fs::path folder = bundled("scenarios");
  if (const fs::path near = fs::proximate(folder); *near.begin() != "..") folder = near;
  if (for_bench) return files_under(folder / "bench" / "quick");
  std::vector<fs::path> files = files_under(folder);
  std::erase_if(files, [&](const fs::path& file) {
    return *file.lexically_relative(folder).begin() == "bench";
  });
  return files;
}

[[noreturn]] void no_such_path(const fs::path& path) {
  std::vector<std::string> siblings;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::absolute(path).parent_path(), ignored)) {
    siblings.push_back(entry.path().filename());
  }
  const std::string hint = suggest(path.filename().string(), siblings);
  throw UsageError("there is no file or folder " + quote(path.string()) +
                   (hint.starts_with("did") ? "; " + hint : ""));
}

std::vector<fs::path> find_files(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  std::set<fs::path> seen;
  for (const fs::path path : paths) {
    if (!fs::exists(path)) no_such_path(path.empty() ? "\"\"" : path);
    const std::vector<fs::path> found =
        fs::is_directory(path) ? files_under(path) : std::vector{path};
    if (found.empty()) throw UsageError("there is no .toml file under " + quote(path.string()));
    for (const fs::path& file : found) {
      std::error_code unresolved;
      const fs::path real = fs::canonical(file, unresolved);
      if (unresolved || seen.insert(real).second) files.push_back(file);
    }
  }
  return files;
}

std::string read_source(const fs::path& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    throw UsageError(fmt::format("cannot read {}: {}", quote(path.string()), std::strerror(errno)));
  }
  std::string source;
  for (std::array<char, 1 << 16> block{}; stream && source.size() <= limits::kFileBytes;) {
    stream.read(block.data(), block.size());
    source.append(block.data(), stream.gcount());
  }
  if (source.starts_with("\xEF\xBB\xBF")) source.erase(0, 3);
  return source;
}

bool is_wanted(const std::vector<std::string>& filters, const std::string& scenario,
               const std::string& name) {
  const size_t folder = scenario.find('/') + 1;
  return filters.empty() || std::ranges::any_of(filters, [&](const std::string& filter) {
           return glob_match(filter, name) || glob_match(filter, scenario) ||
                  glob_match(filter, name.substr(folder)) ||
                  glob_match(filter, scenario.substr(folder));
         });
}

// Validating takes time for every node of every case, so a matrix must not multiply a large one.
void check_total_size(const Case& one, size_t cases) {
  const auto members = static_cast<double>(Topology().changed(one.topology).members.size());
  double nodes = 0;
  for (const DeclaredState& state : one.states) {
    nodes += node_count(state.root) * members;
    if (cases > 1 && nodes * static_cast<double>(cases) > limits::kNodesInFile) {
      throw ScenarioError(
          state.root.where, fmt::format("the states have too many leaves for {} cases", cases),
          fmt::format("the limit is {} nodes over all ranks and cases", limits::kNodesInFile));
    }
  }
}

void add_cases(const fs::path& path, const std::string& source, const SelectionOptions& options,
               std::vector<SelectedCase>& cases) {
  if (source.size() > limits::kFileBytes) {
    throw ScenarioError({}, "the file is too large",
                        "the limit is " + show_bytes(limits::kFileBytes));
  }
  Scenario::Extras extras{.reads_back = options.for_bench};
  extras.read_tree = [read = options.read_tree, path](const std::string& checkpoint) {
    return read(path.parent_path() / checkpoint);
  };
  const auto file = std::make_shared<const ScenarioFile>(
      ScenarioFile{path, {scenario_name(path), source, std::move(extras)}});
  const Scenario& scenario = file->scenario;
  for (size_t index = 0; index < scenario.case_count(); ++index) {
    const std::string name = scenario.case_name(index);
    if (!is_wanted(options.filters, scenario.name(), name)) continue;
    if (cases.size() == limits::kCasesInRun) {
      throw UsageError(fmt::format("too many cases: the limit is {} a run", limits::kCasesInRun));
    }
    try {
      const Case parsed = scenario.make_case(index);
      const auto is_measured = [](const Step& step) { return !step.measure.empty(); };
      if (options.for_bench && std::ranges::none_of(parsed.steps, is_measured)) continue;
      check_total_size(parsed, scenario.case_count());
      cases.push_back({file, index, name, parsed.description, outline(parsed, options.settings)});
      if (options.check) options.check(*file, parsed, cases.back().outline);
    } catch (const ScenarioError& error) {
      if (name == scenario.name()) throw;
      throw ScenarioError(
          error.where,
          fmt::format("{} (in case {})", error.what(), name.substr(scenario.name().size())),
          error.hint);
    }
  }
}

}  // namespace

std::string scenario_name(const fs::path& path) {
  const fs::path full = fs::absolute(path).lexically_normal();
  return (full.parent_path().filename() / full.stem()).string();
}

std::vector<SelectedCase> select_cases(const SelectionOptions& options) {
  std::vector<fs::path> files;
  try {
    files = options.paths.empty() ? bundled_files(options.for_bench) : find_files(options.paths);
  } catch (const fs::filesystem_error& error) {
    throw UsageError(
        fmt::format("cannot read {}: {}", quote(error.path1().string()), error.code().message()));
  }
  std::vector<SelectedCase> cases;
  std::vector<std::string> errors;
  for (const fs::path& path : files) {
    const std::string source = read_source(path);
    try {
      add_cases(path, source, options, cases);
    } catch (const ScenarioError& error) {
      errors.push_back(error.render(path, source));
    }
  }
  if (!errors.empty()) {
    throw UsageError(plural(errors.size(), "bad scenario file") + "\n" +
                     std::string(trim(join(errors, ""))));
  }
  if (cases.empty() && options.for_bench) {
    throw UsageError(R"(no selected case has a step to time; mark one with measure = "NAME")");
  }
  if (cases.empty()) {
    throw UsageError("no case matches --filter " + quote(join(options.filters, "\", \"")) +
                     "; `shardproof list` shows the names, and * matches any text");
  }
  return cases;
}

}  // namespace harness
