// A file that the user named for results.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

class OutputFile {
 public:
  enum class Kind { results, junit, benchmark, explored_scenario };

  // Makes its folder. Throws UsageError now if the file could not be written later, or if it holds
  // anything but an earlier output of that kind.
  OutputFile(const std::filesystem::path& path, Kind kind);

  // Replaces a regular file at once, so that a failure leaves the old one. Throws if it fails.
  void write(const std::string& text) const;

  // A stream is appended to, so it can take only one text.
  bool is_stream() const { return is_stream_; }

 private:
  std::filesystem::path path_;
  bool is_stream_ = false;  // A pipe or a device, such as /dev/stdout.
};

}  // namespace harness
