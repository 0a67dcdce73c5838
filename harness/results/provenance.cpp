#include "results/provenance.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "values/text.h"

namespace harness {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string first_line_of_git(const std::string& arguments) {
  const std::string command = "git --no-optional-locks " + arguments + " 2>/dev/null";
  // NOLINTNEXTLINE(bugprone-command-processor): no part of the command comes from outside.
  const std::unique_ptr<FILE, int (*)(FILE*)> output(::popen(command.c_str(), "re"), ::pclose);
  std::array<char, 256> line{};
  if (!output || std::fgets(line.data(), line.size(), output.get()) == nullptr) return "";
  return std::string(trim(line.data()));
}

}  // namespace

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    // Arm kernels give only a part number.
    if (line.starts_with("model name") || line.starts_with("CPU part")) {
      return std::string(trim(line.substr(line.find(':') + 1)));
    }
  }
  return "";
}

std::string tested_commit() {
  if (std::string given = variable("SHARDPROOF_COMMIT"); !given.empty()) return given;
  std::string commit = first_line_of_git("rev-parse --verify --short=12 HEAD");
  if (!commit.empty() && !first_line_of_git("status --porcelain --untracked-files=no").empty()) {
    commit += "-dirty";
  }
  return commit;
}

std::string machine_name() {
  return variable("SHARDPROOF_MACHINE");
}

}  // namespace harness
