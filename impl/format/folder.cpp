#include "format/folder.h"

#include <algorithm>

#include "format/index.h"
#include "format/little_endian.h"
#include "format/pickle_opcodes.h"

namespace shardproof::detail {

std::string Folder::read_index() const {
  if (const auto file = files_.open(*this / kIndexName)) {
    if (file->size() > kMaxPickleBytes + static_cast<int64_t>(kTrailerBytes)) {
      throw_corrupt((*this / kIndexName).string() + " is larger than 1 GiB");
    }
    std::string bytes(file->size(), '\0');
    file->read(0, bytes.data(), file->size());
    return bytes;
  }
  for (const std::string& name : files_.list(path_)) {
    if (is_rank_index(name)) {
      throw Error(ErrorKind::unsupported,
                  path_.string() + " has an index for each rank, which cannot be read yet");
    }
    if (name.ends_with(".safetensors")) {
      throw Error(ErrorKind::unsupported,
                  path_.string() + " holds safetensors files, which cannot be read yet");
    }
  }
  throw Error(ErrorKind::not_found,
              "there is no checkpoint in " + path_.string() + ": it has no file .metadata");
}

void Folder::discard(std::string_view name) const {
  try {
    files_.remove(*this / name);
  } catch (const Error&) {
    return;  // It only takes up room, and the next save tries again.
  }
}

bool matches(std::string_view name, std::string_view pattern) {
  for (const char c : pattern) {
    size_t length = name.starts_with(c) ? 1 : 0;
    if (c == '#') length = std::min(name.find_first_not_of("0123456789"), name.size());
    if (length == 0) return false;
    name.remove_prefix(length);
  }
  return name.empty();
}

}  // namespace shardproof::detail
