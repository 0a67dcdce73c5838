#include "cli/init.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <memory>

#include "cli/session.h"
#include "supervisor/installation.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr const char* kStarterSubject = "subject.py";
constexpr const char* kStarterScenario = "save_and_load.toml";

constexpr const char* kInitHelp = R"(Examples:
  shardproof init
  shardproof init tests/checkpoints

It writes subject.py and save_and_load.toml, and neither if one is there already.

Exit status: 0 fine; 2 bad usage, a file exists, or the folder cannot be written.)";

// Returns the path in a form that no command would take for an option.
std::string as_argument(const std::filesystem::path& path) {
  const std::string text = path.string();
  return text.starts_with('-') ? "./" + text : text;
}

void copy_starter_files(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  for (const char* name : {kStarterSubject, kStarterScenario}) {
    if (!fs::exists(fs::symlink_status(folder / name))) continue;
    throw UsageError(quote((folder / name).string()) +
                     " exists already, so nothing was written; name another folder, as in: " +
                     shell_command({"init", as_argument(folder / "starter")}, true));
  }
  if (!folder.empty()) fs::create_directories(folder);
  for (const char* name : {kStarterSubject, kStarterScenario}) {
    fs::copy_file(bundled("python") / "shardproof/starter" / name, folder / name);
    // An installation may be read-only, and the user is meant to edit the copy.
    fs::permissions(folder / name, fs::perms::owner_write, fs::perm_options::add);
  }
}

int init_command(const std::filesystem::path& folder) {
  try {
    copy_starter_files(folder);
  } catch (const std::filesystem::filesystem_error& error) {
    throw UsageError(fmt::format("cannot write the starter files into {}: {}",
                                 quote(folder.empty() ? "." : folder.string()),
                                 error.code().message()));
  }
  const std::string subject = as_argument(folder / kStarterSubject);
  const std::string scenario = as_argument(folder / kStarterScenario);
  std::cout << printable(
      fmt::format("wrote {}, the code under test: make its save and load call your own\n"
                  "wrote {}, a test of it\n\nNext, run:\n  {}\n",
                  subject, scenario, shell_command({"run", scenario, "--subject", subject}, true)));
  return kFine;
}

}  // namespace

void add_init_command(CLI::App& app, ChosenCommand& chosen) {
  const auto folder = std::make_shared<std::string>();
  CLI::App& init = *app.add_subcommand("init", "Write a starter subject and scenario");
  init.add_option("DIR", *folder, "Where they go (default: the current folder)");
  init.footer(kInitHelp);
  init.callback([&chosen, folder] { chosen = [=] { return init_command(*folder); }; });
}

}  // namespace harness
