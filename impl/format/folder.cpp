#include "format/folder.h"

#include <algorithm>
#include <random>

#include "format/index.h"
#include "format/little_endian.h"
#include "format/pickle_opcodes.h"

namespace shardproof::detail {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr int kSaveNameLength = 16;

// In the pattern, '#' stands for decimal digits and '*' for hexadecimal ones.
bool matches(std::string_view name, std::string_view pattern) {
  for (const char c : pattern) {
    size_t length = name.starts_with(c) ? 1 : 0;
    if (c == '#' || c == '*') {
      length = std::min(name.find_first_not_of(c == '#' ? kDigits : kHexDigits), name.size());
    }
    if (length == 0) return false;
    name.remove_prefix(length);
  }
  return name.empty();
}

constexpr std::string_view kRankIndexPattern = "__#.metadata";

// Whether a save, ours or PyTorch's, makes files of this name that `.metadata` supersedes.
bool is_left_by_a_save(std::string_view name) {
  return matches(name, "__#_*.distcp") || matches(name, ".metadata.*.tmp") ||
         matches(name, kRankIndexPattern) || name == ".metadata.tmp";
}

}  // namespace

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
    if (matches(name, kRankIndexPattern)) {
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

std::string Folder::begin_save() const {
  files_.create_folder(path_);
  std::random_device random;
  std::string save;
  for (int i = 0; i < kSaveNameLength; ++i) save += kHexDigits[random() % kHexDigits.size()];
  return save;
}

void Folder::commit(const std::string& save, std::string_view index) const {
  const std::string draft = std::string(kIndexName) + "." + save + ".tmp";
  try {
    const auto file = files_.create(*this / draft);
    file->append(index);
    file->sync_and_close();
    files_.sync_folder(path_);
    files_.rename(*this / draft, *this / kIndexName);
  } catch (const Error&) {
    discard(draft);
    throw;
  }
  files_.sync_folder(path_);
  remove_superseded(save);
}

void Folder::discard(std::string_view name) const {
  try {
    files_.remove(*this / name);
  } catch (const Error&) {
    return;  // It only takes up room, and the next save tries again.
  }
}

void Folder::remove_superseded(const std::string& save) const {
  std::vector<std::string> names;
  try {
    names = files_.list(path_);
  } catch (const Error&) {
    return;  // The save has succeeded all the same.
  }
  for (const std::string& name : names) {
    if (is_left_by_a_save(name) && name.find(save) == std::string::npos) discard(name);
  }
}

std::string data_file_name(const std::string& save, int rank) {
  return "__" + std::to_string(rank) + "_" + save + ".distcp";
}

}  // namespace shardproof::detail
