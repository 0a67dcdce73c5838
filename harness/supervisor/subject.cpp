#include "supervisor/subject.h"

#include <unistd.h>

#include "supervisor/errors.h"
#include "supervisor/installation.h"
#include "values/text.h"

namespace harness {
namespace {

// -B: the rank library may be installed where it cannot write. -u: logs are whole if a rank dies.
SubjectProgram python_subject(const std::string& name, const std::string& module,
                              const std::string& python) {
  return {name, {python, "-B", "-u", bundled("python") / "run_rank.py", module}};
}

// A user's file must not answer to a built-in subject's name, and inherit its known failures.
std::string name_of(const std::filesystem::path& file) {
  const bool is_taken = file.stem() == "reference" || file.stem() == "pytorch";
  return is_taken ? "./" + file.filename().string() : file.stem().string();
}

}  // namespace

SubjectProgram find_subject(const std::string& spelling, const std::filesystem::path& folder,
                            const std::string& python) {
  if (spelling == "pytorch") return python_subject("pytorch", "pytorch", python);
  if (spelling == "reference") return {"reference", {reference_program()}, true};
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
