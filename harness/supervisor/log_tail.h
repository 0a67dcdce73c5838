// The end of a process's log.
#pragma once

#include <filesystem>
#include <string>

namespace harness {

// 0 for a file that does not exist.
uintmax_t log_size(const std::filesystem::path& file);

// The last lines of what follows the first `skipped` bytes.
std::string log_tail(const std::filesystem::path& file, uintmax_t skipped);

}  // namespace harness
