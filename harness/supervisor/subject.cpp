#include "supervisor/subject.h"

#include <unistd.h>

#include <cctype>
#include <cstdlib>

#include "supervisor/installation.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

SubjectProgram python_subject(const std::string& name, const std::string& module,
                              const std::string& python) {
  const std::string script = bundled("python") / "run_rank.py";
  const char* seed = std::getenv("PYTHONHASHSEED");
  // With -u, output is unbuffered, so a rank's log is complete even if the rank is killed.
  return {.name = name,
          .command = {python, "-u", script, module},
          .fork_server = {python, "-u", script},
          .has_random_hash_seed = seed == nullptr || std::isdigit(*seed) == 0,
          .is_python = true};
}

// A user's file must not get a built-in subject's name, or it would inherit that subject's known
// failures.
std::string name_of(const std::filesystem::path& file) {
  const bool is_taken = file.stem() == "reference" || file.stem() == "pytorch";
  return is_taken ? "./" + file.filename().string() : file.stem().string();
}

}  // namespace

SubjectProgram SubjectProgram::on_interpreter(const std::string& python) const {
  SubjectProgram moved = *this;
  moved.command.at(0) = moved.fork_server.at(0) = python;
  return moved;
}

SubjectProgram find_subject(const std::string& spelling, const std::filesystem::path& folder,
                            const std::string& python) {
  if (spelling == "pytorch") return python_subject("pytorch", "pytorch", python);
  if (spelling == "reference")
    return {"reference", {reference_program()}, true, {reference_program()}};
  const std::filesystem::path file = std::filesystem::absolute(folder / spelling);
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) {
    throw UsageError("there is no subject " + quote(spelling) +
                     ": give reference, pytorch, or the path of a .py file or an executable");
  }
  if (file.extension() == ".py") return python_subject(name_of(file), file, python);
  if (::access(file.c_str(), X_OK) != 0) {
    throw UsageError("the subject " + quote(spelling) + " is not executable");
  }
  return {name_of(file), {file}};
}

}  // namespace harness
