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

// Returns a string that identifies a file across renames. It starts with 'd' for a folder and 'f'
// for a file. For a symbolic link it is 'l' and the target. It is empty if `path` does not exist.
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

// Records `path` as synced. Other ranks keep running meanwhile, so any file may vanish, and there
// is then nothing to record for it.
void SyncJournal::record(const fs::path& path) const {
  const std::string id = identity_of(path);
  std::error_code vanished;
  if (id.starts_with('f') && !fs::equivalent(path, journal_folder_ / "contents" / id, vanished)) {
    fs::create_hard_link(path, journal_folder_ / "pinned" / id, vanished);
    fs::remove(journal_folder_ / "contents" / id);
    fs::copy_file(path, journal_folder_ / "contents" / id, vanished);
  } else if (id.starts_with('d')) {
    fs::remove_all(journal_folder_ / "names" / id);
    for (const auto& entry : fs::directory_iterator(path, vanished)) record_name(entry.path());
  }
  for (fs::path each = path; each != folder_ && each.has_filename(); each = each.parent_path()) {
    if (fs::exists(journal_folder_ / "named" / identity_of(each), vanished)) break;
    record_name(each);
  }
}

void SyncJournal::record_name(const fs::path& path) const {
  const std::string id = identity_of(path);
  const std::string parent = identity_of(path.parent_path());
  if (id.empty() || parent.empty()) return;
  const fs::path entry = journal_folder_ / "names" / parent / path.filename();
  fs::create_directories(entry.parent_path());
  fs::remove(entry);
  fs::create_symlink(id, entry);
  if (!id.starts_with('l')) std::ofstream(journal_folder_ / "named" / id).flush();
}

void SyncJournal::note_sync(const fs::path& path) const {
  const Descriptor lock = lock_journal(journal_folder_);
  if (!is_cut()) record(path);
}

void SyncJournal::note_sync_of_all() const {
  const Descriptor lock = lock_journal(journal_folder_);
  if (is_cut()) return;
  record(folder_);
  std::error_code vanished;
  for (fs::recursive_directory_iterator entry(folder_, vanished), end; entry != end;
       entry.increment(vanished)) {
    if (!entry->is_symlink()) record(entry->path());
  }
}

void SyncJournal::note_synchronous_file(const fs::path& path) const {
  const Descriptor lock = lock_journal(journal_folder_);
  const std::string id = identity_of(path);
  if (is_cut() || !id.starts_with('f')) return;
  record(path);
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

void SyncJournal::restore_contents(const std::string& id, const fs::path& to) const {
  if (fs::exists(journal_folder_ / "contents" / id)) {
    fs::copy_file(journal_folder_ / "contents" / id, to);
  } else {
    std::ofstream(to).flush();
  }
}

// A folder that was moved can appear to be inside itself. `above` holds the folders that lead here,
// so that the recursion ends.
void SyncJournal::restore_synced(const std::string& id, const fs::path& to,
                                 std::set<std::string> above) const {
  if (id.starts_with('f')) restore_contents(id, to);
  if (id.starts_with('l')) fs::create_symlink(id.substr(1), to);
  if (!id.starts_with('d') || !above.insert(id).second) return;
  fs::create_directory(to);
  std::error_code has_no_names;
  for (const auto& entry : fs::directory_iterator(journal_folder_ / "names" / id, has_no_names)) {
    restore_synced(fs::read_symlink(entry), to / entry.path().filename(), above);
  }
}

std::vector<std::string> SyncJournal::restore(Names names) const {
  const fs::path restored = journal_folder_ / "restored";
  if (names == Names::synced) {
    restore_synced(identity_of(folder_), restored, {});
  } else {
    fs::create_directory(restored);
    for (const auto& entry : fs::recursive_directory_iterator(folder_)) {
      const std::string id = identity_of(entry);
      const fs::path to = restored / entry.path().lexically_relative(folder_);
      if (id.starts_with('d')) {
        fs::create_directory(to);
      } else {
        restore_synced(id, to, {});
      }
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
