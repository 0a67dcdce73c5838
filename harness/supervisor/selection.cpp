#include "supervisor/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "model/declare.h"
#include "scenario/limits.h"
#include "supervisor/installation.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

// Returns the .toml files under `folder`, except hidden ones and Python's pyproject.toml. Follows
// links to folders, but enters no folder twice.
std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  std::set<fs::path> entered = {fs::canonical(folder)};
  std::set<fs::path> waiting = {folder};
  while (!waiting.empty()) {
    const fs::directory_iterator entries(waiting.extract(waiting.begin()).value());
    for (const fs::directory_entry& entry : std::set(begin(entries), end(entries))) {
      if (entry.path().filename().string().starts_with('.')) continue;
      if (entry.is_directory()) {
        if (entered.insert(fs::canonical(entry)).second) waiting.insert(entry);
      } else if (lower(entry.path().extension().string()) == ".toml" &&
                 entry.path().filename() != "pyproject.toml") {
        files.push_back(entry);
      }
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
    if (found.empty()) {
      throw UsageError("there is no .toml file under " + quote(path.string()) +
                       (fs::exists(path / "pyproject.toml") ? " but pyproject.toml" : ""));
    }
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

// Returns, for each file, the prefix that makes its scenario's name unique. It is empty or consists
// of folders above the file's own, as "fsdp/" for fsdp/cases/save.toml beside tp/cases/save.toml.
std::vector<std::string> name_prefixes(const std::vector<fs::path>& files) {
  std::vector<std::string> prefixes(files.size());
  std::vector<fs::path> above;
  above.reserve(files.size());
  for (const fs::path& file : files) {
    above.push_back(fs::absolute(file).lexically_normal().parent_path().parent_path());
  }
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    std::map<std::string, std::vector<size_t>> by_name;
    for (size_t i = 0; i < files.size(); ++i) {
      by_name[prefixes[i] + scenario_name(files[i])].push_back(i);
    }
    for (const auto& [name, alike] : by_name) {
      if (alike.size() == 1) continue;
      if (std::ranges::none_of(alike, [&](size_t i) { return above[i].has_filename(); })) {
        throw UsageError(fmt::format("{} and {} would give their cases the same names; rename one",
                                     quote(files[alike[0]].string()),
                                     quote(files[alike[1]].string())));
      }
      for (const size_t i : alike) {
        if (above[i].has_filename())
          prefixes[i].insert(0, one_line(above[i].filename().string()) + "/");
        above[i] = above[i].parent_path();
      }
      has_changed = true;
    }
  }
  return prefixes;
}

// Matches cases against the globs of --filter, and remembers which globs have matched none.
class Filters {
 public:
  explicit Filters(const std::vector<std::string>& globs)
      : globs_(globs), unused_(globs.begin(), globs.end()) {}

  // Returns whether the case is selected. A glob may leave out a case's folders and its matrix
  // values.
  bool admit(const std::string& prefix, const std::string& scenario, const std::string& name) {
    const size_t folder = scenario.find('/') + 1;
    const std::array forms = {prefix + name, prefix + scenario,   name,
                              scenario,      name.substr(folder), scenario.substr(folder)};
    bool is_wanted = globs_.empty();
    for (const std::string& glob : globs_) {
      if (std::ranges::none_of(forms, [&](const auto& form) { return glob_match(glob, form); })) {
        continue;
      }
      is_wanted = true;
      unused_.erase(glob);
    }
    return is_wanted;
  }

  std::vector<std::string> unused() const { return {unused_.begin(), unused_.end()}; }

 private:
  const std::vector<std::string>& globs_;
  std::set<std::string> unused_;
};

// Validation takes time for every node of every case, so a matrix must not multiply a large state.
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
               const std::string& prefix, Filters& filters, std::vector<SelectedCase>& cases) {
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
    const bool is_admitted = filters.admit(prefix, scenario.name(), name);
    if (!is_admitted && !scenario.has_program()) continue;
    if (cases.size() == limits::kCasesInRun) {
      throw UsageError(fmt::format("too many cases: the limit is {} a run", limits::kCasesInRun));
    }
    try {
      const Case parsed = scenario.make_case(index);
      const auto is_measured = [](const Step& step) { return !step.measure.empty(); };
      if (options.for_bench && std::ranges::none_of(parsed.steps, is_measured)) continue;
      if (parsed.program) {
        for (const std::string& each : parsed.program->cases()) {
          const std::string whole = fmt::format("{}/{}", name, each);
          if (!filters.admit(prefix, scenario.name(), whole) && !is_admitted) continue;
          cases.push_back({file, index, prefix + whole, parsed.description, {}, each});
        }
        continue;
      }
      check_total_size(parsed, scenario.case_count());
      cases.push_back(
          {file, index, prefix + name, parsed.description, analyze_case(parsed, options.settings)});
      if (options.check) options.check(*file, parsed, cases.back().analysis);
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
  return one_line((full.parent_path().filename() / full.stem()).string());
}

SelectedCase built_in_case(const std::string& name, const std::string& text,
                           const ModelSettings& settings) {
  const auto file = std::make_shared<const ScenarioFile>(
      ScenarioFile{"(built in)", {name, "description = ''\n" + text}});
  return {file, 0, name, "", analyze_case(file->scenario.make_case(0), settings)};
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
  const std::vector<std::string> prefixes = name_prefixes(files);
  Filters filters(options.filters);
  for (size_t i = 0; i < files.size(); ++i) {
    const fs::path& path = files[i];
    const std::string source = read_source(path);
    try {
      add_cases(path, source, options, prefixes[i], filters, cases);
    } catch (const ScenarioError& error) {
      errors.push_back(error.render(path, source));
    }
  }
  if (!errors.empty()) {
    throw UsageError(plural(errors.size(), "bad scenario file") + "\n" +
                     std::string(trim(join(errors, ""))));
  }
  if (!filters.unused().empty()) {
    throw UsageError("no case matches --filter " + quote(filters.unused()[0]) +
                     "; `shardproof list` shows the names, and * matches any text");
  }
  if (cases.empty()) {
    throw UsageError(R"(no selected case has a step to time; mark one with measure = "NAME")");
  }
  return cases;
}

}  // namespace harness
