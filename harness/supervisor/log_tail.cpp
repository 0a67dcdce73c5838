#include "supervisor/log_tail.h"

#include <fstream>

namespace harness {

uintmax_t log_size(const std::filesystem::path& file) {
  std::error_code missing;
  const uintmax_t size = std::filesystem::file_size(file, missing);
  return missing ? 0 : size;
}

std::string log_tail(const std::filesystem::path& file, uintmax_t skipped) {
  constexpr uintmax_t kTailBytes = 4000;
  const uintmax_t size = log_size(file);
  if (size <= skipped) return "";
  std::string tail(std::min(size - skipped, kTailBytes), '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(size - tail.size())).read(tail.data(), std::ssize(tail));
  if (tail.size() < size - skipped) tail.replace(0, tail.find('\n') + 1, "...\n");
  return tail;
}

}  // namespace harness
