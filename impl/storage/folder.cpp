#include "storage/folder.h"

#include <algorithm>

#include "base/errors.h"

namespace shardproof::detail {

void Folder::try_remove(std::string_view name) const {
  try {
    files_.remove(*this / name);
  } catch (const Error&) {
    return;  // The file only wastes space, and the next save tries again.
  }
}

void check_file_name(std::string_view name) {
  const std::filesystem::path path(name);
  if (path.is_absolute() || name.find('\0') != std::string_view::npos ||
      std::find(path.begin(), path.end(), "..") != path.end()) {
    throw_corrupt("it names the file " + std::string(name) + ", outside the checkpoint");
  }
}

bool matches_pattern(std::string_view name, std::string_view pattern) {
  for (const char c : pattern) {
    size_t length = name.starts_with(c) ? 1 : 0;
    if (c == '#') length = std::min(name.find_first_not_of("0123456789"), name.size());
    if (length == 0) return false;
    name.remove_prefix(length);
  }
  return name.empty();
}

}  // namespace shardproof::detail
