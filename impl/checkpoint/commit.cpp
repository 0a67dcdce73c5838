#include "checkpoint/commit.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "formats/dcp/chunk_table.h"
#include "formats/dcp/file_names.h"
#include "formats/pickle/opcodes.h"
#include "storage/byte_range.h"

namespace shardproof::detail {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::string_view kLockName = ".metadata.lock";

// The names of the saves that this process is running.
class LiveSaves {
 public:
  void add(const std::string& name) {
    const std::lock_guard lock(mutex_);
    names_.insert(name);
  }
  void remove(const std::string& name) {
    const std::lock_guard lock(mutex_);
    names_.erase(names_.find(name));
  }
  bool contains(const std::string& name) {
    const std::lock_guard lock(mutex_);
    return names_.contains(name);
  }

 private:
  std::mutex mutex_;
  std::multiset<std::string> names_;
};

LiveSaves& live_saves() {
  static auto* saves = new LiveSaves;  // An abandoned save's thread may outlast `main`.
  return *saves;
}

// Returns the name of the save that a file belongs to, or the empty string if it is not one of
// ours.
std::string save_of(std::string_view file) {
  const size_t end = file.rfind('.');
  if (end == std::string_view::npos || end < kSaveNameLength) return {};
  const std::string save(file.substr(end - kSaveNameLength, kSaveNameLength));
  if (save.find_first_not_of(kHexDigits) != std::string::npos) return {};
  const bool ours =
      matches_pattern(file, "__#_" + save + ".distcp") || file == ".metadata." + save + ".tmp";
  return ours ? save : std::string();
}

bool is_made_by_pytorch(std::string_view file) {
  return is_pytorch_data_file(file) || is_rank_index(file) || file == ".metadata.tmp" ||
         matches_pattern(file, "__#.metadata.tmp");
}

// Lists the folder for cleaning up. No save depends on that, so a failure gives an empty list.
std::vector<std::string> names_in(const Folder& folder) {
  try {
    return folder.files().list(folder.path());
  } catch (const Error&) {
    return {};
  }
}

// Returns bytes of the index that hold the names of all its files. Returns the empty string if
// there is no index, and nullopt if it cannot be read.
std::optional<std::string> index_bytes(const Folder& folder) {
  try {
    std::shared_ptr<const InputFile> file = folder.files().open(folder / kIndexName);
    if (!file) return "";
    if (auto directory = read_table_directory(ByteRange(file))) return directory;
    if (file->size() > kMaxPickleBytes) return std::nullopt;
    return ByteRange(file).read(0, file->size());
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Returns, by save, the files of the saves that this process is not running and that the index does
// not name. The index is read only after those saves are known to be over, so it shows whether one
// of them has committed.
std::map<std::string, std::vector<std::string>> unused_files(const Folder& folder) {
  std::map<std::string, std::vector<std::string>> files_by_save;
  for (std::string& file : names_in(folder)) {
    const std::string save = save_of(file);
    if (save.empty() || live_saves().contains(save)) continue;
    files_by_save[save].push_back(std::move(file));
  }
  const std::optional<std::string> index = files_by_save.empty() ? "" : index_bytes(folder);
  std::erase_if(files_by_save, [&](const auto& save) {
    return !index || index->find(save.first) != std::string::npos;
  });
  return files_by_save;
}

}  // namespace

std::string new_save_name() {
  std::random_device random;
  return fmt::format("{:0{}x}", std::uniform_int_distribution<uint64_t>()(random), kSaveNameLength);
}

Transaction::Transaction(Folder folder, std::string name)
    : folder_(std::move(folder)), name_(std::move(name)) {
  live_saves().add(name_);
}

Transaction::~Transaction() {
  live_saves().remove(name_);
}

std::string Transaction::data_file(int rank) const {
  return fmt::format("__{}_{}.distcp", rank, name_);
}

void Transaction::begin() {
  folder_.files().create_folder(folder_.path());
  lock_ = folder_.files().lock(folder_ / kLockName);
  if (!lock_) return;
  const auto leftovers = unused_files(folder_);
  // Until the rename of the current index is durable, a power cut could bring back an older index
  // that needs these files.
  if (!leftovers.empty()) folder_.files().sync_folder(folder_.path());
  for (const auto& [save, files] : leftovers) {
    for (const std::string& file : files) folder_.try_remove(file);
  }
}

void Transaction::commit(const std::vector<DataFile>& data, const WriteIndex& write_index) {
  const std::shared_ptr<void> lock = std::move(lock_);
  const std::string replaced = lock ? "" : index_bytes(folder_).value_or("");
  FileSystem& files = folder_.files();
  const std::string temporary = fmt::format("{}.{}.tmp", kIndexName, name_);
  bool renaming = false;
  try {
    check_data_files(data);
    write_temporary_index(write_index, temporary);
    renaming = true;
    files.rename(folder_ / temporary, folder_ / kIndexName);
  } catch (const Error&) {
    // A rename over a network can take effect and still report a failure.
    if (renaming && !files.open(folder_ / temporary)) throw;
    folder_.try_remove(temporary);
    for (const DataFile& file : data) folder_.try_remove(file.name);
    throw;
  }
  files.sync_folder(folder_.path());
  for (const std::string& file : names_in(folder_)) {
    if (save_of(file).empty() && is_made_by_pytorch(file)) folder_.try_remove(file);
  }
  for (const auto& [save, unused] : unused_files(folder_)) {
    if (!lock && replaced.find(save) == std::string::npos) continue;
    for (const std::string& file : unused) folder_.try_remove(file);
  }
}

void Transaction::check_data_files(const std::vector<DataFile>& data) const {
  for (const auto& [name, size] : data) {
    if (size == 0) continue;
    const auto file = folder_.files().open(folder_ / name);
    if (file && file->size() == size) continue;
    throw Error(ErrorKind::io,
                (folder_ / name).string() + " was written with " + std::to_string(size) +
                    " bytes, but now " +
                    (file ? "has " + std::to_string(file->size()) : "is missing") +
                    "; all ranks must share the folder, and no other job may save to it meanwhile");
  }
}

void Transaction::write_temporary_index(const WriteIndex& write_index,
                                        const std::string& temporary) const {
  FileSystem& files = folder_.files();
  const auto file = files.create(folder_ / temporary);
  write_index([&](std::string_view bytes) { file->append(bytes); });
  file->sync_and_close();
  files.sync_folder(folder_.path());
  // Whoever made the folder may not have made its name durable.
  if (std::ranges::count(names_in(folder_), kIndexName) == 0) files.sync_folder(folder_ / "..");
}

}  // namespace shardproof::detail
