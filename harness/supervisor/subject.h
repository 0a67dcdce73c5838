// The subject, which is the code under test, and the command that starts one of its ranks.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace harness {

struct SubjectProgram {
  // The name that a scenario's `known_failure` and `options` use: "reference", "pytorch", or a
  // file's stem.
  std::string name;

  std::vector<std::string> command;
  bool is_reference = false;

  // The command of the subject's fork server (fork_server.h), less its last arguments. It is empty
  // for a user's executable, which may not have one.
  std::vector<std::string> fork_server;

  // Whether each process of the subject would draw a hash seed of its own, as Python's do.
  bool has_random_hash_seed = false;

  bool is_python = false;

  // Returns the same subject on another interpreter. It must be a Python subject.
  SubjectProgram on_interpreter(const std::string& python) const;

  bool operator==(const SubjectProgram&) const = default;
};

// Resolves `spelling`, which is "reference", "pytorch", or the path of a Python file or an
// executable. A path may be relative to `folder`. `python` is the interpreter for subjects that
// need one. Throws UsageError if there is no such subject.
SubjectProgram find_subject(const std::string& spelling, const std::filesystem::path& folder,
                            const std::string& python);

}  // namespace harness
