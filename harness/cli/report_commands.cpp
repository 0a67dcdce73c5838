#include "cli/report_commands.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "supervisor/installation.h"
#include "values/text.h"

namespace harness {

void run_report_command(std::span<char*> arguments) {
  const char* chosen = std::getenv("SHARDPROOF_REPORTS_PYTHON");
  std::string python = chosen != nullptr && *chosen != '\0' ? chosen : default_python();
  std::string no_bytecode = "-B";
  std::string script = bundled("python") / "run_reports.py";
  std::vector<char*> command = {python.data(), no_bytecode.data(), script.data()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  ::execvp(command[0], command.data());
  const std::string cause = std::strerror(errno);
  throw std::runtime_error(
      fmt::format("{} needs Python, but {} does not start: {}; name an interpreter in "
                  "SHARDPROOF_REPORTS_PYTHON",
                  arguments[0], quote(python), cause));
}

}  // namespace harness
