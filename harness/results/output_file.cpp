#include "results/output_file.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "protocol/descriptor.h"
#include "values/errors.h"
#include "values/text.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

// Returns whether the file looks like an output of this kind, and so may be overwritten.
bool is_earlier_output(const fs::path& path, OutputFile::Kind kind) {
  using Kind = OutputFile::Kind;
  std::ifstream file(path, std::ios::binary);
  const auto is_json_with = [&](std::initializer_list<const char*> pointers) {
    const auto json = nlohmann::json::parse(file, nullptr, false);
    return std::ranges::all_of(pointers, [&](const char* pointer) {
      return json.contains(nlohmann::json::json_pointer(pointer));
    });
  };
  if (kind == Kind::results) return is_json_with({"/environment/shardproof", "/cases"});
  if (kind == Kind::benchmark) return is_json_with({"/context/backend", "/benchmarks"});
  if (kind == Kind::inspection) {
    // A listing may hold numbers and strings that a strict parser refuses, so only its start
    // counts.
    std::string start(64, '\0');
    file.read(start.data(), std::ssize(start));
    std::erase_if(start, [](char c) { return c == ' ' || c == '\n'; });
    return start.starts_with(R"({"format":1,"layout":")");
  }
  std::string head(4096, '\0');
  file.read(head.data(), std::ssize(head));
  if (kind == Kind::explored_scenario) return head.find("A random scenario.") != std::string::npos;
  pugi::xml_document document;
  // The XML may be cut short, but pugixml keeps what it has parsed before the error.
  document.load_string(head.c_str());
  const pugi::xml_node suite = document.child("testsuites").child("testsuite");
  return std::string_view(suite.attribute("name").value()).starts_with("shardproof ");
}

}  // namespace

OutputFile::OutputFile(const fs::path& path, Kind kind) : path_(path) {
  const auto refuse = [&](const std::string& cause) {
    throw UsageError("cannot write " + quote(path.string()) + ": " + cause);
  };
  std::error_code problem;
  const fs::file_status status = fs::status(path, problem);
  if (fs::is_directory(status) || !path.has_filename()) refuse("it is a folder");
  if (kind != Kind::explored_scenario && lower(path.extension().string()) == ".toml") {
    refuse("results would replace a scenario");
  }
  is_stream_ = fs::is_other(status) || path == "/dev/stdout" || path == "/dev/stderr";
  if (is_stream_) return;
  if (fs::is_regular_file(status) && !fs::is_empty(path, problem) &&
      !is_earlier_output(path, kind)) {
    refuse("it is not an earlier output of this kind, and would be lost; choose another name");
  }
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
