// What is tested, and how its ranks are started.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace harness {

struct SubjectProgram {
  std::string name;  // As known_failure and options have it: "reference", or a file's stem.
  std::vector<std::string> command;
  bool is_reference = false;

  bool operator==(const SubjectProgram&) const = default;
};

// `spelling` is "reference", "pytorch", a Python file or an executable; a path may be relative to
// `folder`. `python` is the interpreter for those that need one. Throws UsageError.
SubjectProgram find_subject(const std::string& spelling, const std::filesystem::path& folder,
                            const std::string& python);

}  // namespace harness
