// Reading the end of a process's log, to show it with a failure.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

// Returns the file's size in bytes, or 0 if it does not exist.
uintmax_t log_size(const std::filesystem::path& file);

// Returns the last lines of the file, about 4,000 bytes at most, ignoring its first `skipped`
// bytes. A line of "..." marks where text has been cut.
std::string log_tail(const std::filesystem::path& file, uintmax_t skipped);

}  // namespace harness
