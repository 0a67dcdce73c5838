// The journal has four subfolders, whose entries are named by a file's identity (see identity_of):
// - contents: a copy of the file, or a hard link if every write to it is synced.
// - names: for each folder, one symbolic link for each name in it, holding that entry's identity.
// - named: an empty marker, made once some name of the file is durable.
// - pinned: a hard link, so that the file's inode number is not given to another file.
#include "faults/sync_journal.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "protocol/descriptor.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

// Returns the identity of a path, as PowerCutModel defines it.
std::string identity_of(const fs::path& path) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_TYPE | STATX_BTIME,
              &status) != 0) {
    return "";
  }
  if (S_ISLNK(status.stx_mode)) return "l" + fs::read_symlink(path).string();
  return fmt::format("{}{}-{}.{}", S_ISDIR(status.stx_mode) ? 'd' : 'f', status.stx_ino,
                     status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
}

// Locks the journal against the other wardens until the returned descriptor is closed.
Descriptor lock_journal(const fs::path& place) {
  Descriptor lock(checked(::open((place / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                          "open a journal"));
  ::flock(lock.get(), LOCK_EX);
  return lock;
}

bool have_same_contents(const fs::path& first, const fs::path& second) {
  using Bytes = std::istreambuf_iterator<char>;
  std::ifstream one(first, std::ios::binary);
  std::ifstream other(second, std::ios::binary);
  return std::equal(Bytes(one), Bytes(), Bytes(other), Bytes());
}

std::vector<std::string> describe_losses(const fs::path& before, const fs::path& after) {
  std::vector<std::string> losses;
  for (const auto& entry : fs::recursive_directory_iterator(before)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    const fs::path name = entry.path().lexically_relative(before);
    if (!fs::is_regular_file(after / name)) {
      losses.push_back(name.string() + " is gone");
    } else if (!have_same_contents(entry, after / name)) {
      losses.push_back(name.string() +
                       (fs::is_empty(after / name) ? " is empty" : " has older data"));
    }
  }
  std::ranges::sort(losses);
  return losses;
}

}  // namespace

SyncJournal::SyncJournal(const fs::path& folder)
    : folder_(fs::weakly_canonical(folder)), journal_folder_(folder_.string() + ".synced") {
  for (const char* part : {"contents", "names", "named", "pinned"})
    fs::create_directories(journal_folder_ / part);
}

fs::path SyncJournal::relative(const fs::path& path) const {
  const fs::path inner = path.lexically_relative(folder_);
  return inner == "." ? "" : inner;
}

std::string SyncJournal::identity_at(const fs::path& path) const {
  return identity_of(folder_ / path);
}

// Other ranks keep running meanwhile, so any file may vanish, and there is then nothing to record
// for it.
SyncJournal::Identities SyncJournal::entries_in(const fs::path& folder) const {
  Identities entries;
  std::error_code vanished;
  for (const auto& entry : fs::directory_iterator(folder_ / folder, vanished)) {
    if (std::string id = identity_of(entry); !id.empty()) entries[entry.path().filename()] = id;
  }
  return entries;
}

void SyncJournal::keep_contents(const fs::path& path, const std::string& id) {
  std::error_code vanished;
  if (fs::equivalent(folder_ / path, journal_folder_ / "contents" / id, vanished)) return;
  fs::create_hard_link(folder_ / path, journal_folder_ / "pinned" / id, vanished);
  fs::remove(journal_folder_ / "contents" / id);
  fs::copy_file(folder_ / path, journal_folder_ / "contents" / id, vanished);
}

void SyncJournal::keep_name(const std::string& folder, const std::string& name,
                            const std::string& id) {
  const fs::path entry = journal_folder_ / "names" / folder / name;
  fs::create_directories(entry.parent_path());
  fs::remove(entry);
  fs::create_symlink(id, entry);
  if (!id.starts_with('l')) std::ofstream(journal_folder_ / "named" / id).flush();
}

void SyncJournal::forget_names(const std::string& folder) {
  fs::remove_all(journal_folder_ / "names" / folder);
}

SyncJournal::Identities SyncJournal::kept_names(const std::string& folder) const {
  Identities names;
  std::error_code has_no_names;
  for (const auto& entry :
       fs::directory_iterator(journal_folder_ / "names" / folder, has_no_names)) {
    names[entry.path().filename()] = fs::read_symlink(entry);
  }
  return names;
}

bool SyncJournal::was_ever_named(const std::string& id) const {
  return !id.starts_with('l') && fs::exists(journal_folder_ / "named" / id);
}

void SyncJournal::note_sync(const fs::path& path) {
  const Descriptor lock = lock_journal(journal_folder_);
  if (!is_cut()) apply_sync(relative(path));
}

void SyncJournal::note_sync_of_all() {
  const Descriptor lock = lock_journal(journal_folder_);
  if (!is_cut()) apply_sync_of_all();
}

void SyncJournal::note_synchronous_file(const fs::path& path) {
  const Descriptor lock = lock_journal(journal_folder_);
  const std::string id = identity_of(path);
  if (is_cut() || !id.starts_with('f')) return;
  apply_sync(relative(path));
  std::error_code vanished;
  fs::remove(journal_folder_ / "contents" / id);
  fs::create_hard_link(path, journal_folder_ / "contents" / id, vanished);
}

void SyncJournal::cut() const {
  const Descriptor lock = lock_journal(journal_folder_);
  std::ofstream(journal_folder_ / "cut").flush();
}

bool SyncJournal::is_cut() const {
  return fs::exists(journal_folder_ / "cut");
}

std::vector<std::string> SyncJournal::restore(Names names) {
  const fs::path restored = journal_folder_ / "restored";
  fs::create_directory(restored);
  for (const auto& [path, id] : survivors(names)) {
    if (id.starts_with('d')) {
      fs::create_directory(restored / path);
    } else if (id.starts_with('l')) {
      fs::create_symlink(id.substr(1), restored / path);
    } else if (fs::exists(journal_folder_ / "contents" / id)) {
      fs::copy_file(journal_folder_ / "contents" / id, restored / path);
    } else {
      std::ofstream(restored / path).flush();
    }
  }
  std::vector<std::string> losses = describe_losses(folder_, restored);
  fs::remove_all(folder_);
  fs::rename(restored, folder_);
  fs::remove_all(journal_folder_);
  SyncJournal(folder_).note_sync_of_all();
  return losses;
}

}  // namespace harness
