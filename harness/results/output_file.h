// A file that the user has named for output. It is checked when it is constructed, so that a bad
// path is reported before the run rather than after, and an unrelated file is not overwritten.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

class OutputFile {
 public:
  enum class Kind { results, junit, benchmark, inspection, explored_scenario };

  // Creates the file's folder. Throws UsageError if the file could not be written later, or if it
  // already holds anything other than an earlier output of the same kind.
  OutputFile(const std::filesystem::path& path, Kind kind);

  // Replaces a regular file atomically, so that a failed write leaves the old content, or appends
  // to a stream. Throws std::system_error on failure.
  void write(const std::string& text) const;

  // Returns true for a pipe or a device, such as /dev/stdout. What is written to a stream cannot be
  // replaced, so write to it only once.
  bool is_stream() const { return is_stream_; }

 private:
  std::filesystem::path path_;
  bool is_stream_ = false;
};

}  // namespace harness
