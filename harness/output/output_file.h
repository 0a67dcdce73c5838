// A file that the user named for results.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

class OutputFile {
 public:
  // Makes its folder, and throws UsageError now if the file could not be written later.
  explicit OutputFile(const std::filesystem::path& path);

  // Replaces a regular file at once, so that a failure leaves the old one. Throws if it fails.
  void write(const std::string& text) const;

 private:
  std::filesystem::path path_;
  bool is_stream_ = false;  // A pipe or a device, such as /dev/stdout.
};

}  // namespace harness
