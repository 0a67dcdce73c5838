#include "output/output_file.h"

#include <fcntl.h>

#include <cstring>

#include "protocol/descriptor.h"
#include "supervisor/errors.h"
#include "values/text.h"

namespace harness {

namespace fs = std::filesystem;

OutputFile::OutputFile(const fs::path& path, Kind kind) : path_(path) {
  const auto refuse = [&](const std::string& cause) {
    throw UsageError("cannot write " + quote(path.string()) + ": " + cause);
  };
  std::error_code problem;
  const fs::file_status status = fs::status(path, problem);
  if (fs::is_directory(status) || !path.has_filename()) refuse("it is a folder");
  if (kind == Kind::results && lower(path.extension().string()) == ".toml") {
    refuse("results would replace a scenario");
  }
  is_stream_ = fs::is_other(status) || path == "/dev/stdout" || path == "/dev/stderr";
  if (is_stream_) return;
  path_ = fs::weakly_canonical(fs::absolute(path), problem);
  if (!problem) fs::create_directories(path_.parent_path(), problem);
  if (problem) refuse(problem.message());
  if (::access(path_.parent_path().c_str(), W_OK) != 0) refuse(std::strerror(errno));
}

void OutputFile::write(const std::string& text) const {
  const std::string action = "write " + quote(path_.string());
  fs::path target = path_;
  if (!is_stream_) target.replace_filename(".shardproof-" + std::to_string(::getpid()) + ".tmp");
  try {
    const int flags = O_WRONLY | O_CLOEXEC | (is_stream_ ? O_APPEND : O_CREAT | O_TRUNC);
    const Descriptor file(checked(::open(target.c_str(), flags, 0666), action));
    for (size_t done = 0; done < text.size();) {
      done +=
          checked(TEMP_FAILURE_RETRY(::write(file.get(), &text[done], text.size() - done)), action);
    }
    if (!is_stream_) checked(::rename(target.c_str(), path_.c_str()), action);
  } catch (const std::system_error&) {
    if (!is_stream_) ::unlink(target.c_str());
    throw;
  }
}

}  // namespace harness
